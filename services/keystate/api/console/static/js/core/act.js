// Sends a person's command or decision, and reports the result.

import { get, runPath, send } from "./api.js";
import { now } from "./clock.js";
import { sentence, timeOfDay } from "./format.js";
import { useRef, useState } from "./html.js";
import { useSession } from "./session.js";
import { personName } from "./storage.js";

const drafts = new Map();

/**
 * Text that is kept while its author looks at another page or signs in again. Nobody else is given it.
 *
 * The third item empties the field once its text has been sent, unless more was typed meanwhile.
 */
export function useDraft(...keys) {
  const key = JSON.stringify([useSession().me.name, ...keys]);
  const [, setText] = useState();
  const text = drafts.get(key) ?? "";
  const write = (next) => {
    drafts.set(key, next);
    setText(next);
  };
  return [text, write, () => drafts.get(key) === text && write("")];
}

/** The name to put on the record. With a token, the server knows it. */
export const agentOf = (me) => (me.sign_in ? undefined : personName.get()?.trim());
export const nameOf = (me) => me.name ?? agentOf(me);

/**
 * `act(event, done, occasion)` gives whether it worked, and sets `outcome` to `{tone, title, lines, seq}`.
 *
 * An act keeps its id until it is answered, so pressing again cannot do it twice. On another `occasion`, such as a
 * new pause, the same press is a new act.
 */
export function useAct(refresh) {
  const { me } = useSession();
  const [state, setState] = useState({ busy: false });
  const sending = useRef(false);
  const unanswered = useRef(null);

  async function act(fields, done, occasion) {
    if (sending.current) return false;
    sending.current = true;
    setState({ busy: true });
    const event = { ...fields, agent: agentOf(me) };
    const content = JSON.stringify([{ ...event, seq: undefined }, occasion]);
    const sent = unanswered.current?.content === content ? unanswered.current.sent : { ...event, id: newId() };
    let outcome;
    try {
      outcome = outcomeOf(await recordsOf(sent), done);
      unanswered.current = null;
      await refresh();
    } catch (error) {
      if (error.unanswered) unanswered.current = { content, sent };
      outcome = failure(error);
    }
    sending.current = false;
    setState({ busy: false, outcome });
    return outcome.tone === "good";
  }

  return { ...state, act };
}

// `crypto.randomUUID` is absent on plain HTTP.
export function newId() {
  const parts = crypto.getRandomValues(new Uint32Array(4));
  return `console-${Array.from(parts, (part) => part.toString(16).padStart(8, "0")).join("")}`;
}

/** For an event that the run has had already, what it caused the first time: it may have been refused then. */
async function recordsOf(event) {
  const ofRun = ({ scope, run }) => scope === event.scope && run === event.run;
  const records = (await send(event)).filter(ofRun);
  if (!records.some(({ reason }) => reason === "duplicate")) return records;
  const since = await get(`${runPath(event.scope, event.run)}/records`, { after: event.seq, kind: ["run", "ignored"] });
  const first = since.records.filter((record) => record.event === event.id && record.reason !== "duplicate");
  return first.length ? first : records;
}

function outcomeOf(records, done) {
  const refusal = records.find((record) => record.kind === "gate" && !record.allowed);
  if (refusal) return { tone: "bad", title: "Refused", lines: refusal.reasons };
  const ignored = records.find((record) => record.kind === "ignored");
  if (ignored) return { tone: "warn", title: "Nothing changed", lines: [sentence(ignored.detail)], seq: ignored.seq };
  const change = records.find(({ kind }) => kind === "run");
  const taken = ["claimed", "released"].includes(change?.status) && change.reason;
  const lines = [taken && `${sentence(taken)}.`, `At ${timeOfDay(change?.time ?? now())}.`].filter(Boolean);
  return { tone: "good", title: done, lines, seq: change?.seq };
}

export function failure(error) {
  if (!error.unanswered) return { tone: "bad", title: "The request was refused", lines: [error.message] };
  return {
    tone: "warn",
    title: "No answer: it may or may not have been recorded",
    lines: [error.message, "Press the same button again. It will not be recorded twice."],
  };
}
