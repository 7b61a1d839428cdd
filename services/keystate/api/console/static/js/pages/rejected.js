// Events that could not be taken, with their reasons, newest first.

import { get } from "../core/api.js";
import { count } from "../core/format.js";
import { html } from "../core/html.js";
import { visible } from "../core/json.js";
import { usePoll } from "../core/poll.js";
import { runLink } from "../core/routes.js";
import { ScopeChoice } from "../parts/filters.js";
import { Card, Empty, Freshness, Pager, paging, Pending, useTitle } from "../parts/layout.js";
import { Moment } from "../parts/time.js";
import { Id } from "../parts/value.js";

const OPEN_UP_TO = 400;

export function Rejected({ query }) {
  const page = paging(query.page, 25);
  const wanted = { scope: query.scope, ...page };
  const poll = usePoll(() => get("v1/rejected", wanted), [wanted], { steady: true });
  const { rejected, total } = poll.data ?? {};
  useTitle("Rejected events");
  return html`
    <header class="heading"><h1>Rejected events</h1><${ScopeChoice} query=${query} /></header>
    <${Card} title=${total ? count(total, "event") : "Events"}
      aside=${html`<${Freshness} poll=${poll} />Each is kept, and changed nothing`}>
      ${!rejected && html`<${Pending} poll=${poll} />`}
      ${total === 0 && html`<${Empty}>No event has been rejected.<//>`}
      ${
        total > 0 &&
        html`
        <ul class="rejections">
          ${rejected.map((record, index) => html`<${Rejection} key=${total - page.offset - index} record=${record} />`)}
        </ul>
        <${Pager} ...${page} total=${total} />
      `
      }
    <//>
  `;
}

function Rejection({ record: { reason, time, where, scope, run, raw } }) {
  const text = html`<pre>${visible(raw)}</pre>`;
  return html`
    <li>
      <strong>${visible(reason)}</strong>
      <p class="meta">
        <${Moment} time=${time} />
        ${where && html`<span>${where}</span>`}
        ${scope && run && html`<a href=${runLink(scope, run)}><${Id} of="${scope} / ${run}" /></a>`}
      </p>
      ${
        raw.length <= OPEN_UP_TO
          ? text
          : html`<details><summary>The event: ${count(raw.length, "character")}</summary>${text}</details>`
      }
    </li>
  `;
}
