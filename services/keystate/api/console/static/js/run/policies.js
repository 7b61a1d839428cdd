// Why each policy did or did not fire.

import { count, sentence } from "../core/format.js";
import { html } from "../core/html.js";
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
  const { type, dry_run, held_out, then, firings, attempts, attempts_used, when } = policy;
  const used = attempts > 1 && attempts_used > 0 ? `attempt ${attempts_used} of ${attempts}` : count(firings, "firing");
  return html`
    <tr>
      <th scope="row">${name}<small>${type}${dry_run && (held_out ? " (held out)" : " (dry run)")}${then && `, then ${then}`}</small></th>
      <td><${Status} of=${policy.status} />${firings > 0 && html`<small>${used}</small>`}</td>
      <td class="wide">${sentence(policy.reason)}</td>
      <td class="wide" data-name="When">${when ? html`<code>${when}</code>` : "another policy has used all its attempts"}</td>
    </tr>
  `;
}
