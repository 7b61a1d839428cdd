// Sends a person's command or decision, and says what came of it.

import { send } from "./api.js";
import { now } from "./clock.js";
import { timeOfDay } from "./format.js";
import { useRef, useState } from "./html.js";
import { useSession } from "./session.js";
import { personName } from "./storage.js";

const drafts = new Map();

/** Text that outlives its field: through a look at another page, or a new sign-in. */
export function useDraft(...keys) {
  const key = JSON.stringify(keys);
  const [, setText] = useState();
  const write = (text) => {
    drafts.set(key, text);
    setText(text);
  };
  return [drafts.get(key) ?? "", write];
}

/** `act(event, done)` gives whether it worked, and sets `outcome` to `{tone, title, lines}`. */
export function useAct(refresh) {
  const { me } = useSession();
  const [state, setState] = useState({ busy: false });
  const sending = useRef(false);
  const unanswered = useRef(null);

  async function act(fields, done) {
    if (sending.current) return false;
    sending.current = true;
    setState({ busy: true });
    const event = { ...fields, agent: me.sign_in ? undefined : personName.get()?.trim() };
    const content = JSON.stringify(event);
    // The same act keeps its id until it is answered, so pressing again cannot do it twice.
    const id = unanswered.current?.content === content ? unanswered.current.id : newId();
    let outcome;
    try {
      outcome = outcomeOf(await send({ ...event, id }), done);
      unanswered.current = null;
      await refresh();
    } catch (error) {
      if (error.unanswered) unanswered.current = { content, id };
      outcome = failure(error);
    }
    sending.current = false;
    setState({ busy: false, outcome });
    return outcome.tone === "good";
  }

  return { ...state, act };
}

// `crypto.randomUUID` is absent on plain HTTP.
function newId() {
  const parts = crypto.getRandomValues(new Uint32Array(4));
  return `console-${Array.from(parts, (part) => part.toString(16).padStart(8, "0")).join("")}`;
}

function outcomeOf(records, done) {
  const refusal = records.find((record) => record.kind === "gate" && !record.allowed);
  if (refusal) return { tone: "bad", title: "Refused", lines: refusal.reasons };
  const ignored = records.find((record) => record.kind === "ignored" && record.reason !== "duplicate");
  if (ignored) return { tone: "warn", title: "Nothing changed", lines: [ignored.detail] };
  // With its time, so that it is not taken for news if the run is in trouble again an hour later.
  return { tone: "good", title: done, lines: [`At ${timeOfDay(now())}.`] };
}

function failure(error) {
  if (!error.unanswered) return { tone: "bad", title: "Not taken", lines: [error.message] };
  return {
    tone: "warn",
    title: "No answer: it may or may not have been recorded",
    lines: [error.message, "Press the same button again. It will count only once."],
  };
}
