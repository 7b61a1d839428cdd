// Challenges of the claims that a run's handoffs made, each with the evidence of both sides.

import { html } from "../core/html.js";
import { visible } from "../core/json.js";
import { challengeLink } from "../core/routes.js";
import { Card } from "../parts/layout.js";
import { Status } from "../parts/status.js";
import { Relative } from "../parts/time.js";
import { Exact, Id } from "../parts/value.js";
import { isOpen, mayBeRuledOn, STATUSES } from "./statuses.js";

/** Open ones come first. Closed ones stay, because a claim that was found wrong matters to a reviewer too. */
export function Challenges({ standing }) {
  const { scope, run, challenges } = standing;
  if (!challenges.length) return null;
  const open = challenges.filter(isOpen);
  const item = (challenge) => html`
    <${Challenge} challenge=${challenge}>
      ${
        isOpen(challenge) &&
        mayBeRuledOn(standing) &&
        html`<p><a href=${challengeLink(scope, run, challenge)}>Rule on “<${Id} of=${challenge.claim} />”</a></p>`
      }
    <//>
  `;
  return html`
    <${Card} title="Challenged claims" aside="${open.length} open, ${challenges.length - open.length} closed">
      <ul class="body entries">${[...open, ...challenges.filter((each) => !isOpen(each))].map(item)}</ul>
    <//>
  `;
}

export function Challenge({ challenge, children }) {
  const { claim, status, edge, statement, author, challenger, since, closed_by, note } = challenge;
  const { look, label } = STATUSES[status];
  const parts = [
    [`The claim, made by ${author ?? "an agent"} in the handoff ${edge}`, statement],
    [`Evidence against it, from ${challenger}`, challenge.counter_evidence],
    [`Evidence that ${challenger} says is missing`, challenge.missing_evidence],
    [`Evidence for it, from ${author}`, challenge.evidence],
  ];
  return html`
    <li>
      <div class="line">
        <strong><${Id} of=${claim} /></strong>
        <${Status} of=${look} label=${label} />
        <span class="muted">
          challenged <${Relative} time=${since} />${closed_by && `, closed by ${visible(closed_by)}`}
        </span>
      </div>
      ${parts.map(([title, value]) => value != null && html`<div><h3>${visible(title)}</h3><${Exact} of=${value} /></div>`)}
      ${note && html`<blockquote>${visible(note)}</blockquote>`}
      ${children}
    </li>
  `;
}
