// What is wrong now, worst first: incidents, breakers, effects, objectives and refused edits.

import { get } from "../core/api.js";
import { count, number, sentence } from "../core/format.js";
import { html } from "../core/html.js";
import { visible } from "../core/json.js";
import { usePoll } from "../core/poll.js";
import { effectLink, incidentLink, link, runLink } from "../core/routes.js";
import { useSession } from "../core/session.js";
import { claimText, clearedText, loadTraffic, titleOf } from "../incident/wording.js";
import { isBurning } from "../pages/objectives.js";
import { Icon } from "../parts/icon.js";
import { Card, Freshness, Notice, Pager, paging, Pending } from "../parts/layout.js";
import { lookOf, Status } from "../parts/status.js";
import { Age } from "../parts/time.js";
import { Id } from "../parts/value.js";

const MOST_INCIDENTS = 1000;
// Each effect is a decision of its own. Hundreds of them must not bury the rest.
const MOST_EFFECTS = 5;

async function load() {
  const [{ incidents, total }, { breakers }, { objectives }, unsettled, approvals] = await Promise.all([
    get("v1/incidents", { limit: MOST_INCIDENTS }),
    get("v1/breakers"),
    get("v1/objectives"),
    get("v1/needs", { kind: "effect", limit: MOST_EFFECTS }),
    get("v1/needs", { kind: "approval", limit: MOST_EFFECTS }),
  ]);
  const attended = ({ runs, claimed, cleared }) => claimed === runs || cleared === runs;
  const traffic = await loadTraffic(incidents);
  const told = (incident) => ofIncident(incident, traffic);
  return {
    urgent: [
      ...breakers.filter(({ status }) => status !== "closed").map(ofBreaker),
      ...ofEffects(unsettled, { status: "unknown", label: "Unsettled", verb: "Settle" }),
      ...incidents.filter((incident) => !attended(incident)).map(told),
      ...objectives.flatMap(ofObjective),
      ...ofEffects(approvals, { status: "planned", label: "Approval", verb: "Review" }),
    ],
    attended: incidents.filter(attended).map(told),
    unlisted: total - incidents.length,
  };
}

/** With `folded` it is one line, so that a filtered list of runs comes first and still hides nothing. */
export function Problems({ query = {}, folded = false }) {
  const { refused } = useSession();
  const page = paging(query.needs, 10);
  const poll = usePoll(load, [], { steady: true });
  const { urgent, attended, unlisted } = poll.data ?? {};
  const all = urgent && [...urgent, ...refused.map(ofRefusedEdit), ...attended];
  if (folded) return html`<${Folded} problems=${all} />`;
  const order = all?.length > 1 && `${count(all.length, "problem")}, worst first`;
  const shown = all?.slice(page.offset, page.offset + page.limit);
  return html`
    <${Card} title="Needs a person" aside=${html`<${Freshness} poll=${poll} />${order}`}>
      ${!all && html`<${Pending} poll=${poll} />`}
      ${all?.length === 0 && html`<p class="empty calm"><${Icon} name="check" />Nothing needs a person now.</p>`}
      <ul class="needs">${shown?.map((problem) => html`<${Problem} key=${problem.id} ...${problem} />`)}</ul>
      ${unlisted > 0 && html`<p class="hint">${count(unlisted, "smaller incident")} not listed.</p>`}
      ${all?.length > 0 && html`<${Pager} ...${page} total=${all.length} name="needs" />`}
    <//>
  `;
}

function Folded({ problems }) {
  const title = problems ? `${count(problems.length, "problem")} now` : "Looking for problems…";
  return html`
    <div class="folded">
      <${Notice} tone=${problems?.length ? "warn" : problems ? "good" : "info"} title=${title}>
        ${" "}<a href="#/">Clear the filters to see problems</a>
      <//>
    </div>
  `;
}

function ofIncident(incident, traffic) {
  const { id, scope, status, runs, first_run, causes, claimed } = incident;
  const alone = runs === 1;
  return {
    id,
    href: alone ? runLink(scope, first_run) : incidentLink(id),
    status,
    label: alone ? (status === "paused" ? "Paused" : "Quarantined") : "Incident",
    title: alone ? first_run : titleOf(incident),
    reason: incident.reason,
    scope,
    owner: incident.owner,
    facts: [causes.length > 0 && `caused by ${causes.join(", ")}`],
    claim: claimed > 0 && claimText(incident),
    good: clearedText(incident, traffic),
    since: incident.since,
    verb: claimed === runs ? "Open" : status === "paused" ? "Take over" : "View",
  };
}

function ofBreaker({ scope, name, status, target, reason, owner, since }) {
  return {
    id: `breaker ${scope} ${name}`,
    href: link(["traffic"], { scope }),
    status: "critical",
    label: "Breaker",
    title: `The breaker ${name} is ${status === "open" ? "open" : "probing"}`,
    reason,
    scope,
    owner,
    facts: [`retries for ${target} are on hold`],
    since,
    verb: "View",
  };
}

function ofEffects({ needs, total }, look) {
  const listed = needs.map(({ scope, run, effect, name, reason, owner, since }) => {
    const href = effectLink(scope, run, effect);
    return { ...look, id: href, href, title: run, subject: `${name ?? ""} ${effect}`, reason, scope, owner, since };
  });
  const rest = { ...look, id: look.label, href: "#/approvals", title: `${number(total - needs.length)} more` };
  return total > needs.length ? [...listed, rest] : listed;
}

function ofObjective(objective) {
  const { scope, hops } = objective;
  const burning = [objective, ...hops].filter(isBurning);
  if (!burning.length) return [];
  const [{ burns, owner }] = burning;
  const { long } = burns.find(({ firing }) => firing) ?? burns[0];
  const names = burning.map(({ name }) => name).filter(Boolean);
  return {
    id: `objective ${scope}`,
    href: link(["objectives"], { scope }),
    status: "burning",
    label: "Objective",
    title: `${scope} is burning its error budget`,
    reason: `${number(long.bad)} of ${count(long.runs, "run")} missed the objective in the last ${long.window}.`,
    scope,
    owner,
    facts: [names.length > 0 && `failing at ${names.join(", ")}`],
    verb: "View",
  };
}

function ofRefusedEdit({ source, scope, errors, time }) {
  return {
    id: `edit ${source} ${scope}`,
    href: "#/rules",
    status: "refused",
    label: "Rules",
    title: `An edit of ${scope ?? source} was refused`,
    reason: errors[0],
    facts: [count(errors.length, "error")],
    since: time,
    verb: "View",
  };
}

function Problem({ href, status, label, title, subject, reason, scope, owner, facts = [], claim, good, since, verb }) {
  const meta = [scope, scope && (owner ? `owner ${owner}` : "no owner"), ...facts].filter(Boolean);
  return html`
    <li>
      <a class="need ${lookOf(status).tone}" href=${href}>
        <span class="kind"><${Status} of=${status} label=${label} /></span>
        <span class="what">
          <strong><${Id} of=${title} /></strong>
          ${subject && html` <${Id} of=${subject} />`}
          ${good && html`<span class="line"><${Status} of="cleared" label=${good} plain /></span>`}
          <span class="reason">${good && "At the pause: "}${sentence(reason ?? "")}</span>
          <span class="meta">
            ${meta.map((text) => html`<span>${visible(text)}</span>`)}
            ${claim && html`<${Status} of="claimed" label=${claim} plain />`}
          </span>
        </span>
        <span class="age">${since && html`<${Age} time=${since} /><small> so far</small>`}</span>
        <span class="button go">${verb}<${Icon} name="next" /></span>
      </a>
    </li>
  `;
}
