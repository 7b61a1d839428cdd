// Approves or rejects a planned effect. The decision carries the hashes of what is on the page.

import { useAct, useDraft } from "../core/act.js";
import { oneOf } from "../core/format.js";
import { html, useState } from "../core/html.js";
import { ActButton, Confirm, DecisionCard, Overtaken } from "../parts/decision.js";
import { Notice } from "../parts/layout.js";
import { Exact } from "../parts/value.js";

const DECISIONS = {
  approve: {
    label: "Approve",
    kind: "primary",
    effect: "The agent may then do exactly this, once:",
    done: "Your approval is recorded.",
  },
  reject: {
    label: "Reject",
    kind: "danger solid",
    effect: "The agent will not be allowed to do this:",
    done: "Your rejection is recorded.",
  },
};

export function Review({ effect: shown, changed, changes, concerns, refresh }) {
  const { scope, run, effect, name, intent_hash, evidence_hash, status } = shown;
  const [note, setNote, noteSent] = useDraft("note", scope, run, effect);
  const [decision, setDecision] = useState(null);
  const { act, busy, outcome } = useAct(refresh);
  const closed = changed || status !== "planned";
  const asked = DECISIONS[decision];

  async function decide() {
    const event = { scope, run, type: "approval", effect, decision, intent_hash, evidence_hash };
    if (await act({ ...event, note: note.trim() || undefined }, asked.done)) noteSent();
  }

  const buttons = html`
    <${ActButton} icon="check" off=${busy || closed} onPress=${() => setDecision("approve")}>Approve<//>
    <${ActButton} icon="cross" off=${busy || closed} onPress=${() => setDecision("reject")}>Reject<//>
  `;
  return html`
    <${DecisionCard} title="Decide" needs="approve" next=${!changed && whoIsNext(shown)} outcome=${changed ? null : outcome}
      ...${{ changes, note, setNote, buttons }}>
      ${!changed && html`<p class="advice">${whoIsNext(shown)} ${status === "planned" && advice(shown)}</p>`}
      ${
        asked &&
        html`
        <${Confirm} title="${asked.label} this ${name}?" label=${asked.label} kind=${asked.kind} off=${closed}
          onConfirm=${decide} onClose=${() => setDecision(null)}>
          <p>${asked.effect}</p>
          <div class="intent"><${Exact} of=${shown.intent} /></div>
          <${Concerns} concerns=${concerns} />
          ${closed && html`<${Overtaken} />`}
        <//>
      `
      }
    <//>
  `;
}

export function Concerns({ concerns }) {
  return concerns.length > 0 && html`<${Notice} tone="warn" title="Check before you approve" lines=${concerns} />`;
}

function whoIsNext({ status, reviews = [], reviews_needed, approvers = [], planned_by }) {
  if (status === "authorized") return `It is approved, and waits for ${oneOf([planned_by ?? "its agent"])} to send it.`;
  if (status !== "planned") return "It no longer waits for a decision.";
  const done = reviews.map(({ agent }) => agent);
  const others = approvers.filter((name) => name !== planned_by && !done.includes(name));
  const progress = done.length ? `${oneOf(done)} has approved it, which is ${done.length} of ${reviews_needed} reviews. ` : "";
  if (approvers.length && !others.length) {
    return `${progress}None of its approvers is left to decide, so it will expire. Add one to the rules.`;
  }
  return `${progress}It waits for ${oneOf(others) || (done.length ? "a second approver" : "an approver")}.`;
}

function advice({ reviews, reviews_needed }) {
  if (reviews_needed > 1 && !reviews.length) return "Two people must approve it, and either can reject it.";
  return "A decision applies only to the intent and evidence on this page.";
}
