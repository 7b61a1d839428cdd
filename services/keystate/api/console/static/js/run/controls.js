// An operator's commands. Each has a place of its own, so Resume never turns into Pause under the pointer.

import { useAct, useDraft } from "../core/act.js";
import { html, useState } from "../core/html.js";
import { ActButton, Confirm, DecisionCard } from "../parts/decision.js";
import { Id } from "../parts/value.js";

const DONE = {
  claim: "Claimed. Others can see that you are on it.",
  resume: "Resumed. Its agents are told to go on.",
  pause: "Paused. Its agents are told to wait.",
  abort: "Aborted. Its agents are told to clean up.",
};
const ADVICE = {
  paused:
    "Claim stops the takeover from escalating. Resume lets the agents go on, and pages again only if things get worse.",
  live: "Pause holds the agents at their next checkpoint. Abort ends the run for good.",
  quarantined: "A quarantined run can only be aborted, or ended by its agent.",
};

export function Controls({ standing: { scope, run, status, claimed_by }, refresh }) {
  const [note, setNote] = useDraft("note", scope, run);
  const [aborting, setAborting] = useState(false);
  const { act, busy, outcome } = useAct(refresh);
  const [live, paused] = [status === "live", status === "paused"];
  const over = !Object.hasOwn(ADVICE, status);
  if (over && !outcome && !busy && !note && !aborting) return null;

  async function command(name) {
    if (await act({ scope, run, type: "control", command: name, note: note.trim() || undefined }, DONE[name]))
      setNote("");
  }

  const buttons = html`
    <${ActButton} icon="person" kind=${paused && !claimed_by ? "primary" : ""} off=${busy || !(live || paused)}
      onPress=${() => command("claim")}>Claim<//>
    <${ActButton} icon="play" kind=${paused && claimed_by ? "primary" : ""} off=${busy || !paused}
      onPress=${() => command("resume")}>Resume<//>
    <${ActButton} icon="pause" off=${busy || !live} onPress=${() => command("pause")}>Pause<//>
    <${ActButton} icon="cross" kind="danger" off=${busy || over} onPress=${() => setAborting(true)}>Abort<//>
  `;
  return html`
    <${DecisionCard} title="Decide" needs="control" ...${{ note, setNote, outcome, buttons }}>
      ${!outcome && html`<p class="advice">${ADVICE[status] ?? "The run has ended, and takes no more commands."}</p>`}
      ${
        aborting &&
        html`
        <${Confirm} title="Abort this run?" label="Abort the run" kind="danger solid"
          onConfirm=${() => command("abort")} onClose=${() => setAborting(false)}>
          <p>
            <strong><${Id} of=${run} /></strong> ends as aborted, and its agents are told to clean up.
            It cannot be resumed.
          </p>
        <//>
      `
      }
    <//>
  `;
}
