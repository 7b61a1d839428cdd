// One effect: exactly what it would do, the evidence, and the decision that it waits for.

import { Challenges } from "../challenges/list.js";
import { isOpen } from "../challenges/statuses.js";
import { nameOf } from "../core/act.js";
import { ApiError, get, runPath } from "../core/api.js";
import { count } from "../core/format.js";
import { html, useState } from "../core/html.js";
import { lookUp, visible } from "../core/json.js";
import { usePoll } from "../core/poll.js";
import { runLink } from "../core/routes.js";
import { useSession } from "../core/session.js";
import { Freshness, Notice, Pending, useTitle } from "../parts/layout.js";
import { Id } from "../parts/value.js";
import { useRecordsOfEffect } from "../run/history.js";
import { Timeline } from "../run/timeline.js";
import { CallsBefore, Receipts, SameKey, sentWithSameKey } from "./context.js";
import { Evidence, Intent, Reviews } from "./evidence.js";
import { Concerns, Review } from "./review.js";
import { Settle } from "./settle.js";
import { EffectStatus, UNSETTLED } from "./statuses.js";

const MOST_EFFECTS = 1000;

export function EffectPage({ scope, run, effect }) {
  const ofRun = useRecordsOfEffect(scope, run, effect);
  const ofEffect = usePoll(() => load(scope, run, effect), []);
  const poll = { ...(ofRun.data ? ofEffect : ofRun), error: ofRun.error ?? ofEffect.error };
  const refresh = () => Promise.all([ofRun.refresh(), ofEffect.refresh()]);
  // Once a run is forgotten, its row is all that is left of an effect.
  const latest = poll.data && { ...ofEffect.data.row, ...lookUp(ofRun.data.standing.effects, effect) };
  useTitle(effect);
  return html`
    <header class="heading">
      <p class="crumbs">
        <a href="#/approvals">Approvals</a>
        <span>${scope}</span>
        <a href=${runLink(scope, run)}><${Id} of=${run} /></a>
      </p>
      <h1>${latest?.name} <${Id} of=${effect} /></h1>
      <div class="badges">${latest && html`<${EffectStatus} of=${latest.status} /><${Freshness} poll=${poll} />`}</div>
    </header>
    ${!latest && html`<${Pending} poll=${poll} />`}
    ${latest && html`<${Effect} effect=${latest} context=${ofEffect.data.context} ...${ofRun.data} refresh=${refresh} />`}
  `;
}

async function load(scope, run, effect) {
  const forgotten = (error) => (error.status === 404 ? null : Promise.reject(error));
  const [row, context] = await Promise.all([
    findRow(scope, run, effect),
    get(`${runPath(scope, run)}/effects/${encodeURIComponent(effect)}`).catch(forgotten),
  ]);
  return { row, context };
}

async function findRow(scope, run, effect) {
  for (let offset = 0; ; offset += MOST_EFFECTS) {
    const { effects, total } = await get("v1/effects", { scope, run, offset, limit: MOST_EFFECTS });
    const row = effects.find((each) => each.effect === effect);
    if (row) return row;
    if (offset + MOST_EFFECTS >= total) throw new ApiError(404, "the run has no such effect");
  }
}

const formFor = ({ status }) => (status === "planned" ? Review : UNSETTLED.includes(status) ? Settle : null);
const samePlan = (a, b) => a.intent_hash === b.intent_hash && a.evidence_hash === b.evidence_hash;
const CHANGES = {
  replanned: {
    lines: ["It was planned again, with a different intent or different evidence. The page still shows the old plan."],
    next: "Show the new plan",
  },
  resent: {
    lines: ["It was settled, and then sent again. What you found may be true only of the earlier attempt."],
    next: "Show the new attempt",
  },
  receipt: {
    lines: ["A new receipt arrived for it, and was refused. Read it before you settle the effect."],
    next: "Show the receipt",
  },
};

function changeBetween(opened, latest, person) {
  if (!samePlan(opened, latest)) return CHANGES.replanned;
  if (latest.sends - opened.sends > (UNSETTLED.includes(opened.status) ? 0 : 1)) return CHANGES.resent;
  const settling = formFor(opened) !== Review && formFor(latest) === Settle;
  return settling && hasNewReceipt(opened, latest, person) ? CHANGES.receipt : null;
}

/** A receipt that this person entered is not news to them. */
function hasNewReceipt({ refused_receipts: before = [] }, { refused_receipts: now = [] }, person) {
  const seen = new Set(before.map((each) => JSON.stringify(each)));
  return now.some((each) => each.agent !== person && !seen.has(JSON.stringify(each)));
}

/** Reasons to think twice, which are repeated when the reviewer confirms an approval. */
function concernsAbout({ challenges }, context) {
  const open = challenges.filter(isOpen).length;
  const wrong = challenges.filter(({ status }) => status === "upheld" || status === "withdrawn").length;
  const sent = sentWithSameKey(context).at(-1);
  return [
    open > 0 && `The run has ${count(open, "open challenge")}.`,
    wrong > 0 && "A claim in this run was withdrawn or ruled wrong.",
    sent && visible(`The run ${sent.run} has already sent a ${sent.name} with the same key.`),
  ].filter(Boolean);
}

function Authorized({ effect }) {
  const lines = [`It waits for ${visible(effect.planned_by ?? "its agent")} to send it.`];
  return html`<${Notice} tone="info" title="No decision is needed" lines=${lines} />`;
}

/** The plan on the page is the one that the person began to read, until they ask for a newer one. */
function Effect({ effect: latest, context, standing, records, refresh }) {
  const [opened, setOpened] = useState(latest);
  const change = changeBetween(opened, latest, nameOf(useSession().me));
  const changed = Boolean(change);
  const shown = changed ? opened : latest;
  // The form stays after the decision, to show its answer, and is never swapped for another under the pointer.
  const Form = formFor(opened) ?? formFor(latest);
  const overtaken = latest.status !== "sent" && formFor(latest) && formFor(latest) !== Form;
  // The same plan can be made again, after an expiry for example. The answer to the last one must not stay.
  const formKey = [opened.since, opened.refused_receipts?.at(-1)?.time, Form === Review && shown.planned_at].join();
  const reopen = () => setOpened(latest);
  const warning =
    changed &&
    html`
    <${Notice} tone="bad" title="This effect changed while you were looking" lines=${change.lines}>
      <button type="button" onClick=${reopen}>${change.next}</button>
    <//>
  `;
  const onward =
    !changed &&
    overtaken &&
    html`
    <button type="button" onClick=${reopen}>${latest.status === "planned" ? "Review it again" : "Settle it"}</button>
  `;
  const ofShown = context && samePlan(context.standing, shown) ? context : null;
  const concerns = concernsAbout(standing, ofShown);
  const changes = html`<div role="alert">${warning}</div>${onward}`;
  return html`
    <div class="split effect">
      <div class="stack">
        ${shown.status === "planned" && html`<${Concerns} concerns=${concerns} />`}
        <${Intent} effect=${shown} authority=${standing.authority} outdated=${change === CHANGES.replanned} />
        <${Receipts} effect=${shown} />
        <${Challenges} standing=${standing} />
        <${SameKey} context=${ofShown} />
        <${Evidence} evidence=${shown.evidence} states=${standing.states} />
        <${Reviews} effect=${shown} />
      </div>
      ${Form && html`<${Form} key=${formKey} effect=${shown} ...${{ changed, changes, concerns, refresh }} />`}
      ${!Form && warning}
      ${!Form && !changed && shown.status === "authorized" && html`<${Authorized} effect=${shown} />`}
    </div>
    <${CallsBefore} context=${ofShown} />
    <${Timeline} title="History" records=${records} deliveries=${[]} />
  `;
}
