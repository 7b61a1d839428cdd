// Why each policy did or did not fire.

import { count } from "../core/format.js";
import { html } from "../core/html.js";
import { visible } from "../core/json.js";
import { Card, Table } from "../parts/layout.js";
import { Status } from "../parts/status.js";

export function Policies({ standing }) {
  const idle = ([, policy]) => Number(policy.status === "idle");
  const policies = Object.entries(standing.policies).sort((a, b) => idle(a) - idle(b));
  if (!policies.length) return null;
  return html`
    <${Card} title="Policies">
      <${Table} kind="policies" columns=${["policy", "status", "why", "when"]}>
        ${policies.map(([name, policy]) => html`<${Row} key=${name} name=${name} policy=${policy} />`)}
      <//>
    <//>
  `;
}

function Row({ name, policy }) {
  const used = policy.attempts_used > 0 && policy.attempts > 1 && `, ${policy.attempts_used} of ${policy.attempts} attempts used`;
  return html`
    <tr>
      <th scope="row">${name}<small>${policy.type}${policy.dry_run && " (dry run)"}${policy.then && `, then ${policy.then}`}</small></th>
      <td><${Status} of=${policy.status} />${policy.firings > 0 && html`<small>${count(policy.firings, "firing")}${used}</small>`}</td>
      <td class="wide">${visible(policy.reason)}</td>
      <td class="wide">${policy.when ? html`<code>${policy.when}</code>` : html`<span class="muted">only after another policy</span>`}</td>
    </tr>
  `;
}
