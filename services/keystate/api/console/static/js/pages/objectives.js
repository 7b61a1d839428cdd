// Objectives: the budget that is left, how fast it burns, and each hop's share.

import { get } from "../core/api.js";
import { capital, count, NONE, number, percent } from "../core/format.js";
import { html } from "../core/html.js";
import { usePoll } from "../core/poll.js";
import { link } from "../core/routes.js";
import { ScopeChoice } from "../parts/filters.js";
import { Card, Empty, Freshness, Notice, Pending, Table, useTitle } from "../parts/layout.js";
import { Meter, Status } from "../parts/status.js";

const LOW_BUDGET = 0.25;

export function Objectives({ query }) {
  const poll = usePoll(() => get("v1/objectives", { scope: query.scope }), [query.scope], { steady: true });
  const objectives = poll.data?.objectives;
  useTitle("Objectives");
  return html`
    <header class="heading"><h1>Objectives</h1><${Freshness} poll=${poll} /><${ScopeChoice} query=${query} /></header>
    ${!objectives && html`<${Pending} poll=${poll} />`}
    ${
      objectives?.length === 0 &&
      html`
      <div class="card">
        <${Empty}>No objective is set. Add <code>slo: {target: 0.95}</code> to a scope's rules.<//>
      </div>
    `
    }
    ${objectives?.map((objective) => html`<${Objective} key=${objective.scope} objective=${objective} />`)}
  `;
}

function Objective({ objective }) {
  const { scope, owner, window, good, target, attained, runs, bad, budget, budget_left, hops, unattributed } =
    objective;
  const ended = { scope, since: objective.since, order: "recent" };
  const badRuns = link([], { ...ended, show: good === "verified" ? "unverified" : "unsuccessful" });
  const held = !isBurning(objective) && objective.burns.find((burn) => burn.held);
  const aside = html`
    ${owner && html`<span>Owner ${owner}</span>`}<a href=${link([], { scope, show: "ended" })}>Ended runs</a>
  `;
  return html`
    <${Card} title=${html`${scope}<${Verdict} spending=${objective} />`} aside=${aside}>
      <div class="figures">
        <div>
          <h3>Budget left</h3>
          <strong>${budgetText(budget_left)}</strong>
          <${BudgetMeter} left=${budget_left} />
          <small>
            ${bad ? html`<a href=${badRuns}>${count(bad, "bad run")}</a>` : "No bad runs"}
            ${`, of ${number(budget, 1)} allowed`}
          </small>
        </div>
        <div>
          <h3>Good runs</h3>
          <strong>${percent(attained, placesFor(target))}</strong>
          <small>Of ${count(runs, "run")} in the last ${window}.</small>
          <small>The target is ${percent(target, placesFor(target))} ${good} successes.</small>
        </div>
        <div>
          <h3>Burn rate</h3>
          <div class="burns">${objective.burns.map((burn) => html`<${Burn} burn=${burn} />`)}</div>
          <small>At 1× the budget lasts exactly ${window}.</small>
        </div>
      </div>
      ${
        held &&
        html`
        <${Notice} tone="info" title="Over the threshold, but nobody is paged" lines=${[`${capital(held.held)}.`]} />
      `
      }
      ${
        hops.length > 0 &&
        html`
        <${Table} kind="hops"
          columns=${["hop", "status", "share of the budget", "budget left", "good runs", "bad runs", "burn rate"]}>
          ${hops.map((hop) => html`<${Hop} key=${hop.name} hop=${hop} whole=${target} ended=${ended} />`)}
        <//>
        ${
          unattributed > 0 &&
          html`
          <p class="hint">In ${count(unattributed, "bad run")}, none of these hops failed.</p>
        `
        }
      `
      }
    <//>
  `;
}

function Hop({ hop, whole, ended }) {
  if (hop.absent) return html`<${AbsentHop} name=${hop.name} scope=${ended.scope} />`;
  // Hop targets multiply to the whole, so their logarithms are the shares that add up.
  const share = Math.abs(Math.log(hop.target) / Math.log(whole));
  const callers = hop.callers.length > 0 && `called by ${hop.callers.join(", ")}`;
  const burn = hop.burns.find(({ firing }) => firing) ?? hop.burns[0];
  const bad = `${number(hop.bad)} of ${number(hop.runs)}`;
  return html`
    <tr>
      <th scope="row">${hop.name}<small>${[hop.owner, callers].filter(Boolean).join(", ")}</small></th>
      <td><${Verdict} spending=${hop} /></td>
      <td data-name="Share of the budget">${percent(share)}</td>
      <td data-name="Budget left" class="wide">
        ${budgetText(hop.budget_left)}<${BudgetMeter} left=${hop.budget_left} />
      </td>
      <td data-name="Good runs">
        ${percent(hop.attained, placesFor(hop.target))}
        <small>target ${percent(hop.target, placesFor(hop.target))}</small>
      </td>
      <td data-name="Bad runs">
        ${hop.bad ? html`<a href=${link([], { ...ended, show: "ended", hop: hop.name })}>${bad}</a>` : bad}
      </td>
      <td data-name="Burn rate">
        ${burn ? rate(burn.long) : NONE}${burn?.held && html`<small>${capital(burn.held)}</small>`}
      </td>
    </tr>
  `;
}

function AbsentHop({ name, scope }) {
  return html`
    <tr>
      <th scope="row">${name}</th>
      <td><${Status} of="degraded" label="never seen" /></td>
      <td colspan="5" class="wide">
        No agent of this name took a step, made a handoff or reported a state in these runs.${" "}
        Check its spelling in <a href=${link(["rules", scope])}>the rules</a>.
      </td>
    </tr>
  `;
}

export const isBurning = ({ alerting, burns }) => alerting || burns.some(({ firing }) => firing);

function Verdict({ spending }) {
  const [status, burning] = [spending.status, isBurning(spending)];
  return html`<span class="line"><${Status} of=${status} />${burning && html`<${Status} of="burning" />`}</span>`;
}

function BudgetMeter({ left }) {
  const tone = left == null ? "quiet" : left <= 0 ? "bad" : left < LOW_BUDGET ? "warn" : "good";
  return html`<${Meter} share=${left} tone=${tone} />`;
}

function Burn({ burn: { long, short, threshold, held, firing } }) {
  const limit = `${number(threshold, 1)}×`;
  const quiet = held ? `over ${limit}, not paging` : `pages at ${limit}`;
  return html`
    <span>${rate(long)}</span>
    <span>${rate(short)}</span>
    ${firing ? html`<${Status} of="burning" label="over ${limit}" plain />` : html`<small>${quiet}</small>`}
  `;
}

const placesFor = (target) => (target >= 0.999 ? 4 : 2);
const budgetText = (left) => (left == null ? "No data" : left < 0 ? `${percent(-left)} overspent` : percent(left));
const rate = ({ burn, window }) => (burn == null ? `${NONE} in ${window}` : `${number(burn, 1)}× in ${window}`);
