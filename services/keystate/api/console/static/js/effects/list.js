// Effects across runs: those to approve, and those to settle.

import { get } from "../core/api.js";
import { sentence, shortened } from "../core/format.js";
import { html } from "../core/html.js";
import { jsonText } from "../core/json.js";
import { usePoll } from "../core/poll.js";
import { effectLink, runLink } from "../core/routes.js";
import { ScopeChoice } from "../parts/filters.js";
import { Card, Count, Empty, Freshness, Pager, paging, Pending, Table, useTitle } from "../parts/layout.js";
import { Relative } from "../parts/time.js";
import { Id } from "../parts/value.js";
import { EffectStatus } from "./statuses.js";

export function EffectList({ query }) {
  useTitle("Approvals");
  return html`
    <header class="heading"><h1>Approvals and effects</h1><${ScopeChoice} query=${query} /></header>
    <${Effects} title="To approve" status="planned" name="page" query=${query} none="No effects are waiting for approval." />
    <${Effects} title="Unsettled" status="unsettled" name="unsettled" query=${query}
      none="Every effect that was sent has a known outcome." />
  `;
}

function Effects({ title, status, name, query, none }) {
  const page = paging(query[name], 25);
  const wanted = { status, scope: query.scope, ...page };
  const poll = usePoll(() => get("v1/effects", wanted), [wanted], { steady: true });
  const { effects, total } = poll.data ?? {};
  return html`
    <${Card} title=${html`${title}<${Count} of=${total} />`} aside=${html`<${Freshness} poll=${poll} />`}>
      ${!effects && html`<${Pending} poll=${poll} />`}
      ${total === 0 && html`<${Empty}>${none}<//>`}
      ${
        total > 0 &&
        html`
        <${Table} kind="effects" columns=${["effect", "run", "intent", "status", "since"]}>
          ${effects.map((row) => html`<${Row} key=${effectLink(row.scope, row.run, row.effect)} row=${row} />`)}
        <//>
        <${Pager} ...${page} total=${total} name=${name} />
      `
      }
    <//>
  `;
}

function Row({ row }) {
  const expiry = row.detail?.expires_at;
  return html`
    <tr>
      <th scope="row">
        <a href=${effectLink(row.scope, row.run, row.effect)}>${row.name} <${Id} of=${row.effect} /></a>
        ${row.owner && html`<small>owner ${row.owner}</small>`}
      </th>
      <td class="wide">
        <a href=${runLink(row.scope, row.run)}><${Id} of=${row.run} /></a><small>${row.scope}</small>
      </td>
      <td class="wide">
        <code class="value">${shortened(jsonText(row.intent), 120)}</code>
        ${row.status === "human_review" && html`<small>${sentence(shortened(row.reason, 240))}</small>`}
      </td>
      <td><${EffectStatus} of=${row.status} /></td>
      <td><${Relative} time=${row.since} />${expiry && html`<small>expires <${Relative} time=${expiry} /></small>`}</td>
    </tr>
  `;
}
