// Events that keystate rejected, grouped by reason, the latest first.

import { get } from "../core/api.js";
import { count, number } from "../core/format.js";
import { html, useEffect, useState } from "../core/html.js";
import { visible } from "../core/json.js";
import { usePoll } from "../core/poll.js";
import { link, linkWith, runLink } from "../core/routes.js";
import { ScopeChoice, Typed } from "../parts/filters.js";
import { Card, Count, Empty, Freshness, Pager, paging, Pending, useTitle } from "../parts/layout.js";
import { Moment, Relative } from "../parts/time.js";
import { Id } from "../parts/value.js";

const MOST_ON_A_RUN = 3;

export function Rejected({ query }) {
  const page = paging(query.page, 25);
  const filter = { scope: query.scope, run: query.run, search: query.search?.trim() };
  const poll = usePoll(() => get("v1/rejected/groups", { ...filter, ...page }), [filter, page], { steady: true });
  const { groups, total, unscoped } = poll.data ?? {};
  const narrowed = Object.values(filter).some(Boolean);
  const all = html`<a href=${linkWith({ scope: null, run: null, page: null })}>Show all scopes</a>`;
  useTitle("Rejected events");
  return html`
    <header class="heading"><h1>Rejected events</h1></header>
    <${Card} title=${total ? `${count(total, "reason")} why events were rejected` : "Events"}
      aside=${html`<${Freshness} poll=${poll} />Rejected events are stored, but do not affect any run`}>
      <div class="filters" role="search">
        <${Typed} name="search" label="Search rejected events" hint="Search reasons, runs and text" query=${query} />
        <${ScopeChoice} query=${query} />
      </div>
      ${query.run && html`<p class="hint">Showing only the run <${Id} of=${query.run} />. ${all}</p>`}
      ${
        unscoped > 0 &&
        html`<p class="hint">The scope of ${count(unscoped, "more event")} could not be read. ${all}</p>`
      }
      ${!groups && html`<${Pending} poll=${poll} />`}
      ${total === 0 && html`<${Empty}>${narrowed ? "No rejected event matches." : "No event has been rejected."}<//>`}
      ${total > 0 && html`<${Groups} groups=${groups} filter=${filter} /><${Pager} ...${page} total=${total} />`}
    <//>
  `;
}

/** A state that seems to be missing has often been sent, and rejected. */
export function RejectedOfRun({ scope, run }) {
  const filter = { scope, run };
  const poll = usePoll(() => get("v1/rejected/groups", { ...filter, limit: MOST_ON_A_RUN }), [], { steady: true });
  const { groups, total } = poll.data ?? {};
  if (!total) return null;
  const all = total > groups.length && html`<a href=${link(["rejected"], filter)}>All ${count(total, "reason")}</a>`;
  return html`<${Card} title="Rejected events" aside=${all}><${Groups} groups=${groups} filter=${filter} /><//>`;
}

function Groups({ groups, filter }) {
  return html`
    <ul class="rejections">
      ${groups.map((group) => html`<${Group} key=${group.id} ...${group} filter=${filter} />`)}
    </ul>
  `;
}

function Group({ id, reason, count: times, runs, since, time, where, scope, run, size, excerpt, filter }) {
  const [open, setOpen] = useState(false);
  const cut = size > [...excerpt].length;
  const more = times > 1 ? `Browse all ${number(times)}` : cut && `Show all ${count(size, "character")}`;
  return html`
    <li>
      <div class="line">
        <strong>${visible(reason)}</strong>${times > 1 && html`<${Count} of=${times} meaning="times" />`}
      </div>
      ${
        times > 1 &&
        html`<small>First seen <${Relative} time=${since} />${runs > 1 && `. In ${count(runs, "run")}`}</small>`
      }
      ${
        open
          ? html`<${Whole} wanted=${{ ...filter, group: id }} />`
          : html`<${Origin} ...${{ time, where, scope, run }} /><pre>${visible(excerpt)}${cut && "…"}</pre>`
      }
      ${more && html`<p><button class="link" onClick=${() => setOpen(!open)}>${open ? "Close" : more}</button></p>`}
    </li>
  `;
}

function Origin({ time, where, scope, run }) {
  return html`
    <p class="meta">
      <${Moment} time=${time} />
      ${where && html`<span>${where}</span>`}
      ${
        scope && run
          ? html`<a href=${runLink(scope, run)}><${Id} of="${scope} / ${run}" /></a>`
          : html`<${Id} of=${scope ?? "its scope could not be read"} />`
      }
    </p>
  `;
}

/** One event at a time, and asked for once, since it can be half a megabyte. */
function Whole({ wanted }) {
  const [offset, setOffset] = useState(0);
  const [{ rejected, total, error }, setAnswer] = useState({});
  useEffect(() => {
    let current = true;
    const show = (answer) => current && setAnswer(answer);
    get("v1/rejected", { ...wanted, limit: 1, offset }).then(show, (error) => show({ error }));
    return () => (current = false);
  }, [offset]);
  if (!rejected) return html`<${Pending} poll=${{ error }} />`;
  const [record] = rejected;
  if (!record) return html`<${Empty}>It has expired.<//>`;
  return html`
    <${Origin} ...${record} />
    <pre class="whole" tabindex="0">${visible(record.raw)}</pre>
    ${
      total > 1 &&
      html`
      <div class="line">
        <button disabled=${!offset} onClick=${() => setOffset(offset - 1)}>Later</button>
        <button disabled=${offset + 1 >= total} onClick=${() => setOffset(offset + 1)}>Earlier</button>
        <span class="muted">${number(offset + 1)} of ${number(total)}</span>
      </div>
    `
    }
  `;
}
