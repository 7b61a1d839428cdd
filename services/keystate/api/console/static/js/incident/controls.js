// One command for all the runs of an incident. It goes only to the runs that the person confirmed.

import { agentOf, failure, nameOf, newId, useDraft } from "../core/act.js";
import { get, incidentPath, post } from "../core/api.js";
import { capital, count, duration, number, sentence } from "../core/format.js";
import { html, useEffect, useRef, useState } from "../core/html.js";
import { useSession } from "../core/session.js";
import { ActButton, Confirm, DecisionCard } from "../parts/decision.js";

const MOST_RUNS = 100_000;
const RUNS_A_REQUEST = 400;
const DONE = { claim: "Claimed", release: "Released", resume: "Resumed", abort: "Aborted" };
const PACES = [1, 5, 20, 100];

export function BulkControls({ id, incident, refresh }) {
  const { me } = useSession();
  const [note, setNote, noteSent] = useDraft("note", id);
  const [asked, setAsked] = useState(null);
  const { run, stop, busy, outcome, setOutcome } = useBulk(id, refresh);
  if (!incident && !outcome && !busy) return null;
  const paused = incident?.status === "paused";

  async function send(command, runs, per_second) {
    const fields = { command, per_second, note: note.trim() || undefined, agent: agentOf(me) };
    if (await run(fields, runs)) noteSent();
  }

  async function ask(command) {
    try {
      const { members } = await get(incidentPath(id), { limit: MOST_RUNS });
      const others = members.filter(({ claimed_by }) => claimed_by && claimed_by !== nameOf(me));
      const runs = command === "release" ? members.filter(({ claimed_by }) => claimed_by) : members;
      if (others.length || command === "resume" || command === "abort") setAsked({ command, runs, others });
      else await send(command, runs);
    } catch (error) {
      setOutcome({ tone: "bad", title: "Nothing was sent", lines: [error.message] });
    }
  }

  const button = (command, icon, possible, kind = "") => html`
    <${ActButton} icon=${icon} kind=${kind} off=${busy || !possible} onPress=${() => ask(command)}>
      ${capital(command)} all
    <//>
  `;
  const unclaimed = paused && incident.claimed < incident.runs;
  const buttons = html`
    ${button("claim", "person", paused, unclaimed ? "primary" : "")}
    ${button("resume", "play", paused, paused && !unclaimed ? "primary" : "")}
    ${button("release", "dash", incident?.claimed)}
    ${button("abort", "cross", incident, "danger")}
  `;
  return html`
    <${DecisionCard} title="Decide" needs="control" ...${{ note, setNote, outcome, buttons }}>
      ${busy && html`<button type="button" onClick=${stop}>Stop</button>`}
      ${!outcome && html`<p class="advice">If a run is paused again while the command is being sent, it is skipped.</p>`}
      ${asked && html`<${Question} ...${asked} send=${send} onClose=${() => setAsked(null)} />`}
    <//>
  `;
}

function Question({ command, runs, others, send, onClose }) {
  const resuming = command === "resume";
  const cleared = runs.filter((run) => run.cleared);
  const [onlyCleared, setOnlyCleared] = useState(false);
  const [pace, setPace] = useState(runs.length > 1000 ? 100 : 20);
  const chosen = onlyCleared ? cleared : runs;
  const label = `${capital(command)} ${count(chosen.length, "run")}`;
  const names = [...new Set(others.map(({ claimed_by }) => claimed_by))].join(", ");
  const option = (each) => html`
    <option value=${each}>${each} a second: ${duration(Math.max(1, chosen.length / each) * 1000)} in all</option>
  `;
  return html`
    <${Confirm} title="${label}?" label=${label} kind=${command === "abort" ? "danger solid" : "primary"}
      onConfirm=${() => send(command, chosen, resuming && pace ? pace : undefined)} onClose=${onClose}>
      ${others.length > 0 && html`<p><strong>${names}</strong> claimed ${count(others.length, "run")} of these.</p>`}
      ${command === "abort" && html`<p>They cannot be resumed. Their agents are told to clean up.</p>`}
      ${
        resuming &&
        chosen.some((run) => !run.cleared) &&
        html`<p>Runs whose cause has not cleared will continue anyway. They page again only if they get worse.</p>`
      }
      ${
        resuming &&
        cleared.length > 0 &&
        cleared.length < runs.length &&
        html`
        <label class="tick">
          <input type="checkbox" checked=${onlyCleared} onChange=${() => setOnlyCleared(!onlyCleared)} />
          Only the ${number(cleared.length)} whose cause has cleared
        </label>
      `
      }
      ${
        resuming &&
        html`
        <label>
          Resume gradually, to avoid overloading a service that has just recovered
          <select value=${pace} onChange=${(event) => setPace(Number(event.target.value))}>
            ${PACES.map(option)}<option value="0">As fast as possible</option>
          </select>
        </label>
      `
      }
    <//>
  `;
}

/** Sends in short requests, so that it can show its progress and be stopped. Leaving the page stops it too. */
function useBulk(id, refresh) {
  const [busy, setBusy] = useState(false);
  const [outcome, setOutcome] = useState();
  const stopped = useRef(false);
  const stop = () => (stopped.current = true);
  useEffect(() => stop, []);

  async function run(fields, runs) {
    const { command, per_second } = fields;
    const [size, eventId, results] = [per_second ?? RUNS_A_REQUEST, newId(), []];
    const progress = () =>
      `${DONE[command]} ${number(results.filter(({ done }) => done).length)} of ${count(runs.length, "run")}`;
    stopped.current = false;
    setBusy(true);
    let last;
    try {
      for (let start = 0; start < runs.length && !stopped.current; start += size) {
        setOutcome({ tone: "info", title: `${progress()}…`, lines: ["Keep this page open until it finishes."] });
        const pace = per_second && start + size < runs.length && new Promise((done) => setTimeout(done, 1000));
        const some = runs.slice(start, start + size).map(({ run, seq }) => ({ run, seq }));
        results.push(...(await post(`${incidentPath(id)}/control`, { ...fields, id: eventId, runs: some })).results);
        await pace;
      }
      last = told(progress(), results, runs.length);
    } catch (error) {
      const again = "Look at the runs that are left, and press the button again.";
      last = { ...failure(error), lines: [error.message, `${progress()} before that.`, again] };
    }
    await refresh();
    setOutcome(last);
    setBusy(false);
    return last.tone === "good";
  }

  return { run, stop, busy, outcome, setOutcome };
}

function told(title, results, wanted) {
  const left = Object.groupBy(
    results.filter(({ done }) => !done),
    ({ detail }) => detail,
  );
  const lines = Object.entries(left).map(([detail, runs]) => `${number(runs.length)} unchanged: ${sentence(detail)}`);
  if (results.length < wanted) lines.push(`Stopped before the last ${number(wanted - results.length)}.`);
  return { tone: lines.length ? "warn" : "good", title, lines };
}
