// What every form for a person's decision has: a name, a note, a confirmation and the result.

import { html, useId, useLayoutEffect, useRef, useState } from "../core/html.js";
import { useSession } from "../core/session.js";
import { personName } from "../core/storage.js";
import { Icon } from "./icon.js";
import { Card, Notice } from "./layout.js";

const ROLE_THAT_MAY = { approve: "an approver", control: "an operator", settle: "an operator" };

/**
 * The buttons come before all that can change in size, so that nothing moves them.
 *
 * Someone who lacks the permission `needs` is told who has it, and `next`: what the page waits for. Everyone
 * is shown `changes`, or they could not move on from a page that is out of date.
 */
export function DecisionCard({ title, needs, next, changes, note, setNote, outcome, fields, buttons, children }) {
  const { me } = useSession();
  if (!me.can.includes(needs)) {
    return html`
      <${Card} title=${title} kind="decision">
        <div class="body">
          ${changes}
          ${next && html`<p>${next}</p>`}
          <p class="muted">
            You are signed in as ${me.name}, with the role ${me.role}. Only ${ROLE_THAT_MAY[needs]} or an admin can act here.
            Send them this page's address.
          </p>
        </div>
      <//>
    `;
  }
  return html`
    <${Card} title=${title} kind="decision">
      <form class="body" onSubmit=${(event) => event.preventDefault()}>
        ${!me.sign_in && html`<${NameField} />`}
        ${fields}
        <label>
          Note
          <textarea rows="2" placeholder="What you found. It is saved with your decision" value=${note}
            onInput=${(event) => setNote(event.target.value)} />
        </label>
        <div class="buttons">${buttons}</div>
        <div role="status">${outcome && html`<${Notice} ...${outcome} />`}</div>
        ${changes}
        ${children}
      </form>
    <//>
  `;
}

function NameField() {
  const [name, setName] = useState(personName.get() ?? "");
  function write(event) {
    personName.set(event.target.value);
    setName(event.target.value);
  }
  return html`
    <label>
      Your name
      <input required pattern=".*\\S.*" autocomplete="username" value=${name} onInput=${write} />
    </label>
  `;
}

/** Never `disabled`, which would drop the keyboard's focus. It never submits, so Enter in a field does nothing. */
export function ActButton({ icon, kind = "", off, onPress, children }) {
  const press = (event) => off || (event.currentTarget.form.reportValidity() && onPress());
  return html`
    <button type="button" class=${kind} aria-disabled=${Boolean(off)} onClick=${press}>
      <${Icon} name=${icon} />${children}
    </button>
  `;
}

/** Asks before an action that cannot be undone. The focus starts on Cancel. */
export function Confirm({ title, label, kind, off, onConfirm, onClose, children }) {
  const dialog = useRef();
  const id = useId();
  useLayoutEffect(() => dialog.current.showModal(), []);
  const close = () => dialog.current.close();
  function confirm() {
    if (off) return;
    close();
    onConfirm();
  }
  return html`
    <dialog ref=${dialog} aria-labelledby=${id} onClose=${onClose}>
      <h2 id=${id}>${title}</h2>
      <div class="stack">${children}</div>
      <div class="buttons">
        <button type="button" autofocus onClick=${close}>Cancel</button>
        <button type="button" class=${kind} aria-disabled=${Boolean(off)} onClick=${confirm}>${label}</button>
      </div>
    </dialog>
  `;
}

/** For a confirmation that was open when its subject changed. */
export function Overtaken({ subject = "effect" }) {
  const lines = ["Press Cancel and check the page again."];
  return html`<${Notice} tone="bad" title="This ${subject} changed while you were looking" lines=${lines} />`;
}
