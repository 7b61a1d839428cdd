// One incident: its cause, one decision for all its runs, and the runs.

import { get, incidentPath } from "../core/api.js";
import { sentence } from "../core/format.js";
import { html } from "../core/html.js";
import { usePoll } from "../core/poll.js";
import { link, runLink } from "../core/routes.js";
import { Problems } from "../home/problems.js";
import { Card, Freshness, Notice, Pager, paging, Pending, Table, useTitle } from "../parts/layout.js";
import { Status } from "../parts/status.js";
import { Relative } from "../parts/time.js";
import { Id, Runbook } from "../parts/value.js";
import { BulkControls } from "./controls.js";
import { claimText, clearedText, loadTraffic, titleOf } from "./wording.js";

async function load(id, page) {
  if (!id) return { incident: null };
  try {
    const incident = await get(incidentPath(id), page);
    return { incident, cleared: clearedText(incident, await loadTraffic([incident])) };
  } catch (error) {
    if (error.status === 404) return { incident: null };
    throw error;
  }
}

export function IncidentPage({ id, query }) {
  const page = paging(query.page, 25);
  const poll = usePoll(() => load(id, page), [page], { steady: true });
  const { incident, cleared } = poll.data ?? {};
  const title = incident ? titleOf(incident) : "Incident";
  useTitle(title);
  return html`
    <header class="heading">
      <p class="crumbs"><a href="#/">Now</a>${incident && html`<span>${incident.scope}</span>`}</p>
      <h1><${Id} of=${title} /></h1>
      <div class="badges">${incident && html`<${Status} of=${incident.status} />`}<${Freshness} poll=${poll} /></div>
    </header>
    ${!poll.data && html`<${Pending} poll=${poll} />`}
    ${
      poll.data &&
      html`
      <div class="split">
        ${incident ? html`<${Cause} incident=${incident} cleared=${cleared} />` : html`<${Over} />`}
        <${BulkControls} id=${id} incident=${incident} refresh=${poll.refresh} />
      </div>
      ${incident ? html`<${Members} incident=${incident} page=${page} />` : html`<${Problems} query=${query} />`}
    `
    }
  `;
}

function Over() {
  const lines = ["Its runs were resumed, have ended, or are paused for another reason. Any other problems are listed below."];
  return html`<${Notice} tone="info" title="This incident is over" lines=${lines} />`;
}

function Cause({ incident, cleared }) {
  const { id, scope, since, claimed, owner, runbook, policy, reason, first_run, tool } = incident;
  const claim = claimed ? claimText(incident) : "nobody has claimed it";
  const aside = html`${owner && html`<span>Owner <strong>${owner}</strong></span>`}<${Runbook} url=${runbook} />`;
  return html`
    <${Card} title=${html`<span>Began <${Relative} time=${since} />, ${claim}</span>`} aside=${aside} kind="situation">
      <div class="body">
        ${cleared && html`<${Notice} tone="good" title=${cleared} lines=${["The runs stay paused until you resume them."]} />`}
        <p class="lead">
          ${policy && `The policy ${policy} asked for a takeover${cleared ? ". At that time" : ""}: `}
          ${sentence(reason ?? "")}
        </p>
        <p>
          This is the reason given for the first run.${" "}
          <a href=${runLink(scope, first_run)}>See the calls and states of <${Id} of=${first_run} /></a>
        </p>
        ${tool && html`<p><a href=${link(["traffic"], { scope })}>See how <${Id} of=${tool} /> is doing now</a></p>`}
        <p class="meta"><span>For the command line: <code>--incident ${id}</code></span></p>
      </div>
    <//>
  `;
}

function Members({ incident: { scope, runs, members }, page }) {
  const row = ({ run, since, claimed_by, cleared, reason }) => html`
    <tr key=${run}>
      <th scope="row"><a href=${runLink(scope, run)}><${Id} of=${run} /></a></th>
      <td class="wide">
        ${cleared ? html`<${Status} of="cleared" label="The cause has cleared" plain />` : sentence(reason ?? "")}
      </td>
      <td data-name="Claimed by">${claimed_by}</td>
      <td class="muted"><${Relative} time=${since} /></td>
    </tr>
  `;
  return html`
    <${Card} title="Affected runs" aside="Oldest first">
      <${Table} kind="members" columns=${["run", "reason", "claimed by", "since"]}>${members.map(row)}<//>
      <${Pager} ...${page} total=${runs} />
    <//>
  `;
}
