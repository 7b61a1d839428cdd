// The rest of what is known of a run: its effects, commitments, labels, invariants and counters.

import { capital, NONE, number, percent, runCost, words } from "../core/format.js";
import { html } from "../core/html.js";
import { visible } from "../core/json.js";
import { effectLink, link, runLink } from "../core/routes.js";
import { EffectStatus } from "../effects/statuses.js";
import { Card, Table } from "../parts/layout.js";
import { Status } from "../parts/status.js";
import { Moment, Relative } from "../parts/time.js";
import { Facts, Id, labelText, Value } from "../parts/value.js";

export function Effects({ standing: { scope, run, effects } }) {
  if (!Object.keys(effects).length) return null;
  return html`
    <${Card} title="Effects">
      <${Table} columns=${["effect", "status", "intent", "since"]}>
        ${Object.entries(effects).map(
          ([id, effect]) => html`
          <tr key=${id}>
            <th scope="row">
              <a href=${effectLink(scope, run, id)}><${Id} of=${id} /></a><small>${effect.name}</small>
            </th>
            <td><${EffectStatus} of=${effect.status} /></td>
            <td class="wide"><${Value} of=${effect.intent} /></td>
            <td class="muted"><${Relative} time=${effect.since} /></td>
          </tr>
        `,
        )}
      <//>
    <//>
  `;
}

export function Commitments({ standing: { commitments } }) {
  if (!Object.keys(commitments).length) return null;
  return html`
    <${Card} title="Commitments">
      <${Table} columns=${["commitment", "status", "by", "to", "due"]}>
        ${Object.entries(commitments).map(
          ([id, { status, agent, to, due }]) => html`
          <tr key=${id}>
            <th scope="row"><${Id} of=${id} /></th>
            <td><${Status} of=${status} /></td>
            <td data-name="By">${agent ?? NONE}</td>
            <td data-name="To">${to ?? NONE}</td>
            <td data-name="Due">${due ? html`<${Relative} time=${due} />` : NONE}</td>
          </tr>
        `,
        )}
      <//>
    <//>
  `;
}

export function Details({ standing }) {
  const { scope, started, ended, slack, mode, rules, counters, verdicts, invariants, attempt, parent } = standing;
  const labels = Object.entries(standing.labels).map(([name, value]) => labelText(name, value));
  const chip = (label) => html`<a class="chip" href=${link([], { label, show: "all" })}>${label}</a>`;
  const counted = Object.entries(counters).filter(([name, value]) => value || name === "steps");
  const rows = [
    ["Parent", parent && html`<a href=${runLink(parent.scope, parent.run)}>${parent.scope} <${Id} of=${parent.run} /></a>`],
    ["Attempt", attempt > 1 && number(attempt)],
    ["Started", started && html`<${Moment} time=${started} />`],
    ["Ended", ended && html`<${Moment} time=${ended} />`],
    ["Time left", slack != null && percent(slack)],
    ["Mode", mode],
    ["Rules", html`<a href=${link(["rules", scope], { revision: rules })}><code>${rules}</code></a>`],
    ...counted.map(([name, value]) => [capital(words(name)), name === "cost" ? runCost(counters) : number(value)]),
    ...Object.entries(verdicts).map(([judge, passed]) => [`${capital(judge)} verdict`, passed ? "passed" : "failed"]),
    ["Labels", labels.length > 0 && html`<div class="chips">${labels.map(chip)}</div>`],
  ];
  const pinned = Object.entries(invariants).map(([name, value]) => [visible(name), html`<${Value} of=${value} />`]);
  return html`
    <${Card} title="Details" kind="details">
      <div class="body">
        <${Facts} rows=${rows} />
        ${pinned.length > 0 && html`<h3>Invariants</h3><${Facts} rows=${pinned} />`}
      </div>
    <//>
  `;
}
