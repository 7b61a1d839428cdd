// An operator's commands. Each has a place of its own, so Resume never turns into Pause under the pointer.

import { nameOf, useAct, useDraft } from "../core/act.js";
import { timeOfDay } from "../core/format.js";
import { html, useState } from "../core/html.js";
import { useSession } from "../core/session.js";
import { ActButton, Confirm, DecisionCard } from "../parts/decision.js";
import { Id } from "../parts/value.js";

const DONE = {
  claim: "Claimed. Others can see that you are working on it.",
  release: "Released. Someone else can claim it, and the page can escalate again.",
  resume: "Resumed. Its agents are told to continue.",
  pause: "Paused. Its agents are told to wait.",
  abort: "Aborted. Its agents are told to clean up.",
};
const ADVICE = {
  paused:
    "Claim stops the takeover from escalating. Resume lets the agents continue. You are paged again only if the run gets worse.",
  live: "Pause stops the agents at their next checkpoint, and ends any claim. Abort ends the run permanently.",
  quarantined: "A quarantined run can only be aborted, or ended by its agent.",
};

export function Controls({ standing: { scope, run, status, claimed_by, seq }, records, refresh }) {
  const { me } = useSession();
  const [note, setNote, noteSent] = useDraft("note", scope, run);
  // With the `seq` of the moment of asking: a pause that comes behind the dialog has not been seen.
  const [asked, setAsked] = useState(null);
  const { act, busy, outcome: answer } = useAct(refresh);
  const outcome = answer && stillTrue(answer, records);
  const [live, paused] = [status === "live", status === "paused"];
  const over = !Object.hasOwn(ADVICE, status);
  if (over && !outcome && !busy && !note && !asked) return null;

  async function command(name, seen) {
    const event = { scope, run, type: "control", command: name, seq: seen, note: note.trim() || undefined };
    const pause = records.findLast((record) => record.kind === "run" && record.status === "paused");
    if (await act(event, DONE[name], pause?.seq)) noteSent();
  }

  function press(name) {
    const holder = ["claim", "release"].includes(name) && claimed_by !== nameOf(me) && claimed_by;
    if (name === "abort" || holder) setAsked({ name, seq, holder });
    else command(name, seq);
  }

  const buttons = html`
    <${ActButton} icon="person" kind=${paused && !claimed_by ? "primary" : ""} off=${busy || !(live || paused)}
      onPress=${() => press("claim")}>Claim<//>
    <${ActButton} icon="play" kind=${paused && claimed_by ? "primary" : ""} off=${busy || !paused}
      onPress=${() => press("resume")}>Resume<//>
    <${ActButton} icon="pause" off=${busy || !live} onPress=${() => press("pause")}>Pause<//>
    <${ActButton} icon="cross" kind="danger" off=${busy || over} onPress=${() => press("abort")}>Abort<//>
    <${ActButton} icon="dash" off=${busy || !claimed_by || !(live || paused)}
      onPress=${() => press("release")}>Release<//>
  `;
  return html`
    <${DecisionCard} title="Decide" needs="control" ...${{ note, setNote, outcome, buttons }}>
      ${!outcome && html`<p class="advice">${ADVICE[status] ?? "The run has ended, so it accepts no more commands."}</p>`}
      ${
        asked &&
        html`
        <${Question} ...${asked} run=${run} onConfirm=${() => command(asked.name, asked.seq)}
          onClose=${() => setAsked(null)} />
      `
      }
    <//>
  `;
}

/** "Claimed" or "Resumed" must not be shown for a run that has since been paused again, or taken by someone else. */
function stillTrue(outcome, records) {
  if (outcome.tone !== "good") return outcome;
  const later = records.findLast(({ kind, seq }) => kind === "run" && seq > outcome.seq);
  if (!later || later.status === "ended") return later?.outcome === "aborted" ? null : outcome;
  const what = `${later.status}${later.agent ? ` by ${later.agent}` : ""} at ${timeOfDay(later.time)}`;
  return { tone: "warn", title: "The run has changed since your command", lines: [`It was ${what}.`] };
}

function Question({ name, holder, run, ...handlers }) {
  if (name === "abort") {
    return html`
      <${Confirm} title="Abort this run?" label="Abort the run" kind="danger solid" ...${handlers}>
        <p>
          <strong><${Id} of=${run} /></strong> ends as aborted, and its agents are told to clean up.
          It cannot be resumed.
        </p>
      <//>
    `;
  }
  const label = name === "claim" ? "Take it over" : "Release it";
  return html`
    <${Confirm} title="${holder} has claimed this run" label=${label} kind="primary" ...${handlers}>
      <p>They may be working on it. The timeline will show that you ended their claim.</p>
    <//>
  `;
}
