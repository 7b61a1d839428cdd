// What a reviewer is shown. The intent and the facts are never shortened or folded.

import { duration, sentence } from "../core/format.js";
import { html } from "../core/html.js";
import { lookUp } from "../core/json.js";
import { Card, Notice } from "../parts/layout.js";
import { Status } from "../parts/status.js";
import { Relative } from "../parts/time.js";
import { Exact, Facts, Value } from "../parts/value.js";
import { authorityText } from "../run/authority.js";

export function Intent({ effect, authority, outdated }) {
  const replaced = html`<${Status} of="failed" label="replaced by a new plan" />`;
  const grant = effect.planned_by && lookUp(authority, effect.planned_by);
  const rows = [
    ["Planned by", effect.planned_by],
    ["Its authority", grant && authorityText(grant)],
    ["Owner", effect.owner],
    ["Approvers", effect.approvers?.join(", ")],
    ["Expires", effect.expires_at && html`<${Relative} time=${effect.expires_at} />`],
    ["Intent hash", effect.intent_hash && html`<code class="hash">${effect.intent_hash}</code>`],
    ["Evidence hash", effect.evidence_hash && html`<code class="hash">${effect.evidence_hash}</code>`],
  ];
  return html`
    <${Card} title="Intent" aside=${outdated ? replaced : "Exactly what the agent asked to do"}>
      <div class="body">
        <div class="intent"><${Exact} of=${effect.intent} /></div>
        <p class="lead">${sentence(effect.reason)}</p>
        <${Facts} rows=${rows} />
      </div>
    <//>
  `;
}

/** `states` are the run's present ones, against which frozen evidence may have aged. */
export function Evidence({ evidence, states }) {
  if (!evidence) return null;
  const rows = Object.entries(evidence.states).map(([name, { status, value }]) => {
    const present = lookUp(states, name)?.status ?? status;
    const reading = value != null && html`<${Value} of=${value} />`;
    const since = present !== status && html`<${Status} of=${present} label="now ${present}" />`;
    return [name, html`<div class="line"><${Status} of=${status} plain />${reading}${since}</div>`];
  });
  return html`
    <${Card} title="Evidence" aside="As it was when the effect was planned">
      <div class="body">
        <h3>The agent's facts</h3>
        ${evidence.facts == null ? html`<p class="muted">The agent gave no facts.</p>` : html`<${Exact} of=${evidence.facts} />`}
        ${
          Object.keys(evidence.invariants).length > 0 &&
          html`
          <h3>The run's invariants</h3>
          <${Exact} of=${evidence.invariants} />
        `
        }
        ${rows.length > 0 && html`<h3>Key states</h3><${Facts} rows=${rows} />`}
      </div>
    <//>
  `;
}

export function Reviews({ effect: { withheld, recommendation, reviews = [], reviews_needed } }) {
  if (!withheld && recommendation == null && !reviews.length && !(reviews_needed > 1)) return null;
  return html`
    <${Card} title="Recommendation and reviews"
      aside=${reviews_needed > 1 && `${reviews.length} of ${reviews_needed} reviews`}>
      <div class="body">
        ${
          withheld &&
          html`<${Notice} tone="info" title="This is a blind review"
          lines=${["The agent's recommendation and the reviewers' notes stay hidden until it is approved or rejected."]} />`
        }
        ${recommendation != null && html`<h3>The agent recommends</h3><${Exact} of=${recommendation} />`}
        ${reviews.map(
          ({ agent, decision, seconds, note }) => html`
          <div key=${agent}>
            <div class="line">
              <${Status} of=${decision === "approve" ? "approved" : "rejected"} />
              <span>by ${agent}, ${duration(seconds * 1000)} after it was planned</span>
            </div>
            ${note && html`<blockquote>${note}</blockquote>`}
          </div>
        `,
        )}
      </div>
    <//>
  `;
}
