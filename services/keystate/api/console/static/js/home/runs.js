// The list of runs. The server filters and pages it, so its length does not matter here.

import { get } from "../core/api.js";
import { count, day, NONE, number, runCost, shortened, timeOfDay } from "../core/format.js";
import { html } from "../core/html.js";
import { lastList } from "../core/place.js";
import { usePoll } from "../core/poll.js";
import { linkWith, runLink } from "../core/routes.js";
import { total, useSession } from "../core/session.js";
import { Choice, ScopeChoice, Typed } from "../parts/filters.js";
import { Card, Empty, Freshness, Pager, paging, Pending, Table } from "../parts/layout.js";
import { Risk, RunStatus, Status } from "../parts/status.js";
import { Relative } from "../parts/time.js";
import { Id, labelText } from "../parts/value.js";

const SHOWN = [
  ["", "Live", { status: "open" }],
  ["paused", "Paused", { status: "paused" }],
  ["waiting", "Waiting", { status: "waiting" }],
  ["quarantined", "Quarantined", { status: "quarantined" }],
  ["ended", "Ended", { status: "ended" }],
  ["success", "Ended: success", { outcome: "success" }],
  ["failure", "Ended: failure", { outcome: "failure" }],
  ["aborted", "Ended: aborted", { outcome: "aborted" }],
  ["abandoned", "Ended: abandoned", { outcome: "abandoned" }],
  ["unsuccessful", "Ended: not a success", { ended_as: "unsuccessful" }],
  ["unverified", "Ended: not a verified success", { ended_as: "unverified" }],
  ["all", "Live and ended", {}],
];
const RISKS = [
  ["", "Any risk"],
  ["critical", "Critical"],
  ["elevated", "Elevated"],
  ["low", "Low"],
];
const ORDERS = [
  ["", "Worst first"],
  ["recent", "Newest first"],
];
const MOST_LABELS = 3;
const LATEST_ENDED = { status: "ended", order: "recent", limit: 10 };

export const FILTERS = ["search", "label", "scope", "show", "risk", "order", "hop", "since", "page"];

/** Short runs end before a page can list them, and a list that is always empty looks like a fault. */
async function load(wanted) {
  const found = await get("v1/runs", wanted);
  if (found.total || wanted.status !== "open") return found;
  return { ...found, ended: await get("v1/runs", { ...wanted, ...LATEST_ENDED, offset: 0 }) };
}

export function Runs({ query }) {
  const [, , shown] = SHOWN.find(([value]) => value === query.show) ?? SHOWN[0];
  const page = paging(query.page, 50);
  const { scope, risk, search, order } = query;
  const halfLabel = query.label && !query.label.includes("=");
  const wanted = {
    ...shown,
    ...page,
    scope,
    risk,
    search: search?.trim(),
    order,
    label: halfLabel ? null : query.label?.trim(),
    failed_hop: query.hop,
    ended_since: query.since,
  };
  const poll = usePoll(() => load(wanted), [wanted], { steady: true });
  lastList.address = linkWith({});
  return html`
    <${Card} title="Runs" aside=${html`<${Freshness} poll=${poll} /><${Counts} />`}>
      <div class="filters" role="search">
        <${Typed} name="search" label="Search runs" hint="Search ids, labels and causes" query=${query} />
        <${Typed} name="label" label="Label" hint="label=value" query=${query} />
        <${ScopeChoice} query=${query} />
        <${Choice} name="show" label="Status or outcome" options=${SHOWN} query=${query} />
        <${Choice} name="risk" label="Risk" options=${RISKS} query=${query} />
        <${Choice} name="order" label="Order" options=${ORDERS} query=${query} />
      </div>
      <${Narrowed} query=${query} />
      ${halfLabel && html`<p class="hint">To filter by label, type <code>name=value</code>.</p>`}
      ${!poll.data && html`<${Pending} poll=${poll} />`}
      ${poll.data && html`<${Found} ...${poll.data} page=${page} query=${query} outdated=${poll.outdated} />`}
    <//>
  `;
}

/** The filters that a link from an objective sets. */
function Narrowed({ query: { hop, since } }) {
  if (!hop && !since) return null;
  const time = Date.parse(since);
  const ended = since && ` since ${Number.isNaN(time) ? since : `${day(time)}, ${timeOfDay(time)}`}`;
  return html`
    <p class="hint">
      Only runs that ended${ended}${hop && html` with a failure at <${Id} of=${hop} />`}.${" "}
      <a href=${linkWith({ hop: null, since: null, page: null })}>Remove this filter</a>
    </p>
  `;
}

function Counts() {
  const { status } = useSession();
  const atRisk = (risk) =>
    total(status, risk) > 0 && html`<${Status} of=${risk} label="${number(total(status, risk))} ${risk}" plain />`;
  return html`
    ${atRisk("critical")}${atRisk("elevated")}
    <span>${number(total(status, "live"))} live</span><span>${number(total(status, "ended"))} ended</span>
  `;
}

function Found({ runs, total, ended, page, query, outdated }) {
  if (ended?.total) {
    return html`
      <p class="hint">
        No live run${FILTERS.some((name) => query[name]) && " matches"}. These are the latest that have ended.${" "}
        <a href=${linkWith({ show: "ended", order: "recent", page: null })}>Show all ${number(ended.total)}</a>
      </p>
      <${Rows} runs=${ended.runs} outdated=${outdated} />
    `;
  }
  if (total === 0) {
    const wider =
      query.show &&
      query.show !== "all" &&
      html` <a href=${linkWith({ show: "all", page: null })}>Search live and ended runs</a>`;
    const narrowed = query.search || query.label || query.scope || query.risk || query.show;
    return html`<${Empty}>${narrowed ? "No run matches." : "No run is live."}${wider}<//>`;
  }
  return html`<${Rows} runs=${runs} outdated=${outdated} /><${Pager} ...${page} total=${total} />`;
}

function Rows({ runs, outdated }) {
  return html`
    <${Table} kind="runs ${outdated ? "outdated" : ""}"
      columns=${["run", "risk", "status", "causes", "labels", "cost", "started"]}>
      ${runs.map((run) => html`<${Row} key=${runLink(run.scope, run.run)} run=${run} />`)}
    <//>
  `;
}

function Row({ run }) {
  const labels = Object.entries(run.labels).map(([name, value]) => labelText(name, value));
  const chip = (label) => html`<a class="chip" href=${linkWith({ label, page: null })}>${shortened(label, 40)}</a>`;
  return html`
    <tr>
      <th scope="row">
        <a href=${runLink(run.scope, run.run)}><${Id} of=${run.run} /></a>
        <small>
          ${run.scope}${run.attempt > 1 && `, attempt ${run.attempt}`}
          ${run.parent && html`, child of <${Id} of=${run.parent.run} />`}
        </small>
      </th>
      <td><${Risk} run=${run} plain /></td>
      <td><${RunStatus} run=${run} plain />${run.claimed_by && html`<small>claimed by ${run.claimed_by}</small>`}</td>
      <td class="wide" data-name="Caused by">${run.causes.join(", ") || null}</td>
      <td class="wide">
        ${
          labels.length > 0 &&
          html`
          <div class="chips">${labels.slice(0, MOST_LABELS).map(chip)}${labels.length > MOST_LABELS && "…"}</div>
        `
        }
      </td>
      <td data-name="Cost">${runCost(run)}${run.tokens > 0 && html`<small>${count(run.tokens, "token")}</small>`}</td>
      <td class="muted">${run.started ? html`<${Relative} time=${run.started} />` : NONE}</td>
    </tr>
  `;
}
