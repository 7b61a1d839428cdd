// Records whether an unsettled effect really happened.

import { useAct, useDraft } from "../core/act.js";
import { shortened } from "../core/format.js";
import { html, useRef, useState } from "../core/html.js";
import { isObject, jsonText, parseJson } from "../core/json.js";
import { ActButton, Confirm, DecisionCard, Overtaken } from "../parts/decision.js";
import { Notice } from "../parts/layout.js";
import { Exact } from "../parts/value.js";
import { UNSETTLED } from "./statuses.js";

const CLAIMS = {
  confirmed: {
    title: "Record that it happened?",
    label: "Record the receipt",
    kind: "primary",
    done: "Settled: it happened.",
  },
  not_committed: {
    title: "Record that it did not happen?",
    label: "Record that it did not",
    kind: "danger solid",
    done: "Settled: it did not happen.",
  },
};

export function Settle({ effect: shown, changed, changes, refresh }) {
  const { scope, run, effect, name } = shown;
  const [note, setNote, noteSent] = useDraft("note", scope, run, effect);
  const [text, setText] = useDraft("receipt", scope, run, effect);
  const [status, setStatus] = useState(null);
  const [stopped, setStopped] = useState(false);
  const [overrule, setOverrule] = useState(false);
  const { act, busy, outcome } = useAct(refresh);
  const field = useRef();
  const closed = changed || !UNSETTLED.includes(shown.status);
  const asked = CLAIMS[status];
  const received = receiptsOf(shown);
  const receipt = status === "confirmed" ? (received.find((each) => asText(each) === text) ?? receiptOf(text)) : undefined;
  const mayOverrule = status === "confirmed" && shown.refused_receipts?.length > 0;
  const mayArrive = status === "not_committed" && shown.status === "sent";

  function dismiss() {
    setStatus(null);
    setStopped(false);
    setOverrule(false);
  }

  function askToConfirm() {
    field.current.setCustomValidity(text.trim() ? "" : "Give the receipt that shows it happened.");
    if (field.current.reportValidity()) setStatus("confirmed");
    field.current.setCustomValidity("");
  }

  async function settle() {
    const event = { scope, run, type: "effect", effect, name: name ?? undefined, status, receipt, send: shown.sends };
    if (!(await act({ ...event, overrule: overrule || undefined, note: note.trim() || undefined }, asked.done))) return;
    noteSent();
    setText("");
  }

  const fields = html`
    <label>
      Receipt
      <input ref=${field} autocomplete="off" placeholder="A reference, or a JSON object" value=${text}
        onInput=${(event) => setText(event.target.value)} />
    </label>
  `;
  const buttons = html`
    <${ActButton} icon="check" off=${busy || closed} onPress=${askToConfirm}>It happened<//>
    <${ActButton} icon="cross" off=${busy || closed} onPress=${() => setStatus("not_committed")}>It did not<//>
  `;
  return html`
    <${DecisionCard} title="Settle" needs="settle" next=${!changed && whoIsNext(shown)} outcome=${changed ? null : outcome}
      ...${{ changes, note, setNote, fields, buttons }}>
      ${!changed && html`<p class="advice">${advice(shown)}</p>`}
      ${
        !closed &&
        received.map(
          (each) => html`
          <button type="button" onClick=${() => setText(asText(each))}>
            <span>Use <code class="value">${shortened(jsonText(each), 60)}</code></span>
          </button>
        `,
        )
      }
      ${
        asked &&
        html`
        <${Confirm} ...${asked} off=${closed || (mayArrive && !stopped) || (overrule && !note.trim())}
          onConfirm=${settle} onClose=${dismiss}>
          <div class="intent"><${Exact} of=${shown.intent} /></div>
          ${
            receipt === undefined
              ? html`<p>The agent may then send it again. If it did happen after all, it will happen twice.</p>`
              : html`<h3>Receipt</h3><${Exact} of=${receipt} />`
          }
          ${status === "not_committed" && received.length > 0 && html`<${ReceiptCame} />`}
          ${mayOverrule && html`<${Overrule} ...${{ overrule, setOverrule, note, setNote }} />`}
          ${mayArrive && html`<${MayArrive} stopped=${stopped} setStopped=${setStopped} />`}
          ${closed && html`<${Overtaken} />`}
        <//>
      `
      }
    <//>
  `;
}

function MayArrive({ stopped, setStopped }) {
  const lines = ["Its agent is still waiting for a receipt. Wait until its outcome is marked as unknown, if you can."];
  return html`
    <${Notice} tone="bad" title="It was sent recently, and may still arrive" lines=${lines} />
    <label class="tick">
      <input type="checkbox" checked=${stopped} onChange=${() => setStopped(!stopped)} />
      I know that its agent has stopped
    </label>
  `;
}

function ReceiptCame() {
  const lines = ["Make sure that it does not belong to something that really happened."];
  return html`<${Notice} tone="bad" title="A receipt has arrived for this effect" lines=${lines} />`;
}

function Overrule({ overrule, setOverrule, note, setNote }) {
  return html`
    <label class="tick">
      <input type="checkbox" checked=${overrule} onChange=${() => setOverrule(!overrule)} />
      Accept it even if it fails the receipt checks
    </label>
    ${
      overrule &&
      html`
      <label>
        Why you accept it (required)
        <textarea rows="2" value=${note} onInput=${(event) => setNote(event.target.value)} />
      </label>
    `
    }
  `;
}

/** The different receipts that have arrived, from which the operator can pick one without retyping it. */
function receiptsOf({ receipt, refused_receipts = [] }) {
  const all = [receipt, ...refused_receipts.map((refused) => refused.receipt)].filter((each) => each != null);
  return [...new Map(all.map((each) => [asText(each), each])).values()];
}

const asText = (receipt) => (typeof receipt === "string" ? receipt : JSON.stringify(receipt));

/** Anything but an object stays text: a reference such as 000123 or 1e5 is not a number. */
function receiptOf(text) {
  try {
    const value = parseJson(text);
    return isObject(value) ? value : text.trim();
  } catch {
    return text.trim();
  }
}

function whoIsNext({ status, owner }) {
  if (!UNSETTLED.includes(status)) return "It is settled.";
  if (status === "sent") return "It waits for its agent to report a receipt.";
  return `It waits for an operator to find out whether it happened.${owner ? ` Its owner is ${owner}.` : ""}`;
}

function advice({ status, receipt, refused_receipts = [] }) {
  if (!UNSETTLED.includes(status)) return "It is settled.";
  if (status === "sent") return "Its receipt may still come. Settle it only if you know what happened.";
  if (receipt != null && refused_receipts.length) {
    return "Check whether it happened twice. If it did, undo one of them. Then record the receipt that counts.";
  }
  return "Check the system that it was sent to. Do not guess. The run's retries wait until it is settled.";
}
