// What a person who was just paged reads first: what happened, its causes, and what has been tried.

import { isOpen } from "../challenges/statuses.js";
import { get } from "../core/api.js";
import { capital, count, sentence } from "../core/format.js";
import { html } from "../core/html.js";
import { lookUp, visible } from "../core/json.js";
import { usePoll } from "../core/poll.js";
import { challengeLink, effectLink, incidentLink } from "../core/routes.js";
import { useSession } from "../core/session.js";
import { UNSETTLED } from "../effects/statuses.js";
import { Card, Notice } from "../parts/layout.js";
import { lookOf, Status } from "../parts/status.js";
import { Relative } from "../parts/time.js";
import { Id, Runbook } from "../parts/value.js";
import { CallTrouble } from "./calls.js";

const MOST_SHOWN = 5;

export function Situation({ standing, records }) {
  const rules = useSession().scopes.find(({ scope }) => scope === standing.scope);
  const takeovers = takeoversOf(standing, records);
  const takeover = takeovers.at(-1);
  const runbook = takeover?.runbook ?? rules?.runbook;
  const cleared = takeovers.length > 0 && takeovers.every(({ policy }) => lookUp(standing.policies, policy)?.cleared);
  const aside = html`
    ${standing.owner && html`<span>Owner <strong>${standing.owner}</strong></span>`}
    <${Runbook} url=${runbook} />
  `;
  return html`
    <${Card} title=${headline(standing, records)} aside=${aside} kind="situation">
      <div class="body">
        ${cleared && html`<${Cleared} standing=${standing} takeovers=${takeovers} />`}
        <${Reason} standing=${standing} records=${records} takeovers=${takeovers} />
        <${LapsedClaim} standing=${standing} records=${records} />
        ${["paused", "quarantined"].includes(standing.status) && html`<${Alike} standing=${standing} />`}
        <${CallTrouble} standing=${standing} takeover=${cleared ? null : takeover} />
        <${Waits} waits=${standing.waits.filter(({ effect }) => !effect)} />
        <${OpenEffects} standing=${standing} />
        <${OpenChallenges} standing=${standing} />
        <${Causes} standing=${standing} />
        <${Refusal} refusal=${standing.refusal} />
        <${Tried} tried=${standing.tried.filter(({ type }) => type === "retry" || type === "downgrade")} />
      </div>
    <//>
  `;
}

function Cleared({ standing: { states, causes }, takeovers }) {
  const before = [...new Set(takeovers.flatMap((takeover) => takeover.causes ?? []))];
  const lines = [
    ...before.filter((name) => lookUp(states, name)).map((name) => `${name} is ${states[name].status} now.`),
    causes.length ? "Something is still unhealthy: see below." : "The run stays paused until you resume it.",
  ];
  return html`<${Notice} tone=${causes.length ? "info" : "good"} title="The cause of the pause has cleared" lines=${lines} />`;
}

/** A claim does not carry into a pause, so whoever claimed the running run has to claim it again. */
function LapsedClaim({ standing: { status }, records }) {
  const [claim, pause] = records.filter(({ kind }) => kind === "run").slice(-2);
  if (status !== "paused" || claim?.status !== "claimed" || pause?.status !== "paused") return null;
  const title = `${claim.agent ?? "An operator"} claimed the run before this pause`;
  return html`<${Notice} tone="warn" title=${title} lines=${["A pause ends a claim. Claim the run again to stop the page from escalating."]} />`;
}

function Alike({ standing: { scope, run } }) {
  const [incident] = usePoll(() => get("v1/incidents", { scope, run }), []).data?.incidents ?? [];
  if (!(incident?.runs > 1)) return null;
  return html`
    <${Notice} tone="info" title="${count(incident.runs, "run")} are waiting for the same reason">
      <p><a href=${incidentLink(incident.id)}>Decide for all of them</a></p>
    <//>
  `;
}

const endsPause = ({ kind, status }) => kind === "run" && (status === "resumed" || status === "ended");

/** The latest takeover of each policy in the present pause, and none that was resumed before it. */
function takeoversOf({ status }, records) {
  if (status !== "paused") return [];
  const since = records.slice(records.findLastIndex(endsPause) + 1);
  const takeovers = since.filter((record) => record.type === "takeover" && !record.dry_run);
  return [...new Map(takeovers.map((record) => [record.policy, record])).values()];
}

function headline({ status, paused_at, claimed_by, ended, outcome, causes, score, stuck_reason, waits }, records) {
  if (status === "paused" && records.findLast((record) => record.status === "paused")?.by_parent) {
    return html`<span>Paused <${Relative} time=${paused_at} />, until its parent is resumed</span>`;
  }
  if (status === "paused") {
    return html`<span>Paused <${Relative} time=${paused_at} />. ${claimed_by ?? "Nobody"} has claimed it.</span>`;
  }
  if (ended) return html`<span>Ended <${Relative} time=${ended} />: ${outcome}</span>`;
  if (status === "quarantined") return "Quarantined: keystate can no longer evaluate this run";
  if (status !== "live") return capital(status);
  if (waits.length) return causes.length ? `Waiting, with ${count(causes.length, "problem")}` : "Waiting";
  if (stuck_reason) return "Running, but without progress";
  if (causes.length) return `Running, with ${count(causes.length, "problem")}`;
  return score == null ? "Running, with no score yet" : "Running, and no state is unhealthy";
}

function Reason({ standing: { status, verified, states, policies }, records, takeovers }) {
  const changes = records.filter((record) => record.kind === "run");
  const change =
    status === "quarantined"
      ? records.findLast((record) => record.command === "quarantined")
      : changes.findLast((record) => record.status === status);
  const noted = changes.findLast((record) => record.note);
  const called = ({ policy, reason }) =>
    lookUp(policies, policy)?.cleared
      ? `The policy ${policy} asked for a takeover. At that time: ${reason}`
      : [`The policy ${policy} asked for a takeover`, withoutCause(reason, states)].filter(Boolean).join(": ");
  const reasons = [(change?.agent || !takeovers.length) && change?.reason, ...takeovers.map(called)].filter(Boolean);
  return html`
    ${reasons.map((reason) => html`<p class="lead">${sentence(reason)}</p>`)}
    ${verified && html`<p class="lead">The agent reported success, and its key states confirm it.</p>`}
    ${
      noted &&
      html`
      <blockquote>
        ${noted.note}
        <small>${noted.agent ?? "Someone"}, who ${noted.status} it <${Relative} time=${noted.time} /></small>
      </blockquote>
    `
    }
  `;
}

/** A policy's reason often ends with its cause's reason, which the page shows just below it. */
function withoutCause(whole, states) {
  const reason = whole.replace(/\.$/, "");
  const cause = Object.values(states).find((state) => state.cause && state.reason && reason.endsWith(state.reason));
  const start = cause ? reason.slice(0, -cause.reason.length) : reason;
  return /(^|: )$/.test(start) ? start.slice(0, -2) : whole;
}

function Waits({ waits }) {
  return waits.slice(0, MOST_SHOWN).map(
    ({ agent, reason, since, until }) => html`
    <${Notice} tone="info" title=${visible(`${agent ?? "The run"} is waiting${reason ? `: ${reason}` : ""}`)}>
      <p>
        The wait began <${Relative} time=${since} /> and times out <${Relative} time=${until} />. Time budgets are paused
        until it ends.
      </p>
    <//>
  `,
  );
}

function OpenEffects({ standing: { scope, run, effects } }) {
  const open = Object.entries(effects).filter(([, { status }]) => status === "planned" || UNSETTLED.includes(status));
  return open.slice(0, MOST_SHOWN).map(([id, { name, status, refused_receipts }]) => {
    const refused = status === "human_review" && refused_receipts.at(-1);
    const [tone, title, verb] =
      status === "planned"
        ? ["info", "An effect waits for approval", "Review"]
        : ["warn", refused ? "A receipt was refused" : "An effect may or may not have happened", "Settle"];
    const lines = refused ? [sentence(refused.reason)] : [];
    return html`
      <${Notice} key=${id} tone=${tone} title=${title} lines=${lines}>
        <p><a href=${effectLink(scope, run, id)}>${verb} ${name} <${Id} of=${id} /></a></p>
      <//>
    `;
  });
}

function OpenChallenges({ standing: { scope, run, challenges } }) {
  const open = challenges.filter(isOpen);
  if (!open.length) return null;
  const item = (challenge) => html`
    <p>
      <a href=${challengeLink(scope, run, challenge)}>
        <${Id} of=${challenge.challenger} /> challenges the claim “<${Id} of=${challenge.claim} />”
      </a>
    </p>
  `;
  return html`<${Notice} tone="warn" title=${count(open.length, "open challenge")}>${open.slice(0, MOST_SHOWN).map(item)}<//>`;
}

function Causes({ standing }) {
  const causes = Object.entries(standing.states).filter(([, state]) => state.cause);
  if (!causes.length) return null;
  return html`
    <h3>${causes.length > 1 ? "Causes" : "Cause"}</h3>
    <ul class="stack">
      ${causes.map(
        ([name, state]) => html`
        <li key=${name} class="cause ${lookOf(state.status).tone}">
          <div class="line"><strong>${name}</strong><${Status} of=${state.status} plain /></div>
          <p>${visible(state.reason)}</p>
          <p class="meta">
            ${state.description && html`<span>${state.description}</span>`}
            ${
              state.reported_at &&
              html`
              <span>Reported <${Relative} time=${state.reported_at} />${state.agent && ` by ${state.agent}`}</span>
            `
            }
          </p>
        </li>
      `,
      )}
    </ul>
  `;
}

function Refusal({ refusal }) {
  if (!refusal) return null;
  return html`
    <${Notice} tone="warn" title="The latest refused handoff was at ${refusal.edge}" lines=${refusal.reasons}>
      <p class="meta">
        ${refusal.owner && html`<span>Owner ${refusal.owner}</span>`}<${Runbook} url=${refusal.runbook} />
      </p>
    <//>
  `;
}

const answerTo = ({ ack, note }) => (ack ? `The agent answered ${ack}${note ? `: ${note}` : ""}` : "The agent did not acknowledge it");

function Tried({ tried }) {
  if (!tried.length) return null;
  return html`
    <h3>Already tried${tried.length > MOST_SHOWN && `: the latest ${MOST_SHOWN}`}</h3>
    <ul class="tried">
      ${tried.slice(-MOST_SHOWN).map(
        (attempt) => html`
        <li key=${attempt.id}>
          <${Status} of=${attempt.type} plain />
          <span>
            ${attempt.policy}, attempt ${attempt.attempt}${attempt.target && `, to ${attempt.target}`}${". "}
            <span class="muted">${answerTo(attempt)}</span>
          </span>
        </li>
      `,
      )}
    </ul>
  `;
}
