// The active scopes, and the edits that are still refused.

import { number } from "../core/format.js";
import { html } from "../core/html.js";
import { lookUp } from "../core/json.js";
import { link } from "../core/routes.js";
import { useSession } from "../core/session.js";
import { Card, Empty, Notice, Table, useTitle } from "../parts/layout.js";
import { Status } from "../parts/status.js";
import { Relative } from "../parts/time.js";

export function RulesList() {
  const { scopes, refused, status } = useSession();
  useTitle("Rules");
  const row = (rules) => html`
    <tr key=${rules.scope}>
      <th scope="row"><a href=${link(["rules", rules.scope])}>${rules.scope}</a><small>${rules.description}</small></th>
      <td><${RulesStatus} rules=${rules} refused=${refused.some(({ scope }) => scope === rules.scope)} /></td>
      <td data-name="Owner">${rules.owner}</td>
      <td data-name="Revision"><code>${rules.revision}</code><small><${Relative} time=${rules.since} /></small></td>
      <td data-name="Live runs">
        <a href=${link([], { scope: rules.scope })}>${number(lookUp(status.scopes, rules.scope)?.live ?? 0)}</a>
      </td>
    </tr>
  `;
  return html`
    <header class="heading"><h1>Rules</h1></header>
    ${refused.map((edit) => html`<${RefusedEdit} key="${edit.source} ${edit.scope}" edit=${edit} />`)}
    <${Card} title="Scopes">
      ${
        scopes.length
          ? html`<${Table} columns=${["scope", "status", "owner", "revision", "live runs"]}>${scopes.map(row)}<//>`
          : html`<${Empty}>No scope is loaded. <code>keystate init</code> writes an example.<//>`
      }
    <//>
  `;
}

export function RulesStatus({ rules, refused }) {
  const label = refused ? "previous rules active" : "active";
  return html`
    <span class="line">
      ${rules.deleted ? html`<${Status} of="deleted" />` : html`<${Status} of="live" label=${label} />`}
      ${rules.dry_run && html`<${Status} of="pending" label="dry run" />`}
      ${refused && html`<${Status} of="refused" label="edit refused" />`}
    </span>
  `;
}

export function RefusedEdit({ edit: { source, time, errors, standing }, fixed }) {
  const title = html`An edit of ${source} was refused <${Relative} time=${time} />`;
  const past = fixed ? "A later edit fixed this." : "A later edit replaced it. These errors no longer apply.";
  const effect = standing ? "The edit was not applied. The previous rules, if any, are still active." : past;
  return html`
    <${Notice} tone=${standing ? "bad" : "info"} title=${title} lines=${[effect]}><pre>${errors.join("\n")}</pre><//>
  `;
}
