// What surrounds an effect: its receipts, other effects with the same key, and the calls that led to its plan.

import { count, sentence } from "../core/format.js";
import { html } from "../core/html.js";
import { visible } from "../core/json.js";
import { effectLink, runLink } from "../core/routes.js";
import { Card, Empty, Table } from "../parts/layout.js";
import { Status } from "../parts/status.js";
import { Relative } from "../parts/time.js";
import { Exact, Id, Value } from "../parts/value.js";
import { CallItems } from "../run/calls.js";
import { EffectStatus, UNSETTLED } from "./statuses.js";

export function Receipts({ effect: { status, receipt, refused_receipts: refused = [] } }) {
  if (receipt == null && !refused.length) return null;
  const accepted = status === "confirmed";
  return html`
    <${Card} title=${refused.length ? "Receipts" : "Receipt"}>
      <ul class="body entries">
        ${
          receipt != null &&
          html`
          <li>
            <div class="line">
              <${Status} of=${accepted ? "confirmed" : "unknown"} label=${accepted ? "accepted" : "received"} />
            </div>
            <${Exact} of=${receipt} />
          </li>
        `
        }
        ${refused.map(
          ({ receipt, agent, time, reason }) => html`
          <li>
            <div class="line">
              <${Status} of="refused" />
              <span class="muted">${agent && `from ${visible(agent)}, `}<${Relative} time=${time} /></span>
            </div>
            <${Exact} of=${receipt} />
            <p class="muted">${sentence(reason)}</p>
          </li>
        `,
        )}
      </ul>
    <//>
  `;
}

/** Those that were sent, and may therefore have happened. */
export const sentWithSameKey = (context) =>
  context?.same_key.filter(({ status }) => status === "confirmed" || UNSETTLED.includes(status)) ?? [];

export function SameKey({ context }) {
  if (context?.standing.key == null) return null;
  const { standing, same_key: rows, same_key_total: total } = context;
  const row = ({ scope, run, effect, status, intent, since }) => html`
    <tr key=${effectLink(scope, run, effect)}>
      <th scope="row">
        <a href=${effectLink(scope, run, effect)}><${Id} of=${effect} /></a><small>run <${Id} of=${run} /></small>
      </th>
      <td><${EffectStatus} of=${status} /></td>
      <td class="wide"><${Value} of=${intent} /></td>
      <td class="muted"><${Relative} time=${since} /></td>
    </tr>
  `;
  return html`
    <${Card} title="Other effects with the same key" aside=${html`<span>Key <${Value} of=${standing.key} /></span>`}>
      ${
        rows.length
          ? html`<${Table} columns=${["effect", "status", "intent", "since"]}>${rows.toReversed().map(row)}<//>`
          : html`<${Empty}>No other effect has this key.<//>`
      }
      ${total > rows.length && html`<p class="hint">These are the latest ${rows.length} of ${count(total, "effect")}.</p>`}
    <//>
  `;
}

export function CallsBefore({ context }) {
  if (!context?.calls.length) return null;
  const { scope, run, standing, calls, more_calls } = context;
  // A model's reply often gives away the recommendation that a blind review hides.
  const masked = (call) => standing.withheld && call.type === "model" && "output" in call;
  const shown = calls.map((call) => (masked(call) ? withoutOutput(call) : call)).toReversed();
  return html`
    <${Card} title="Calls that led to this plan" aside="Newest first">
      <${CallItems} calls=${shown} />
      ${calls.some(masked) && html`<p class="hint">The models' replies are left out during a blind review.</p>`}
      ${more_calls && html`<p class="hint">Earlier calls are on <a href=${runLink(scope, run)}>the run's page</a>.</p>`}
    <//>
  `;
}

const withoutOutput = ({ output, ...call }) => call;
