// Each kind of record in words: `{status, title, reasons, note, value, reviews}`, where `status` picks its look.

import { STATUSES as CHALLENGE } from "../challenges/statuses.js";
import { score, words } from "../core/format.js";
import { authorityText } from "./authority.js";

const by = (agent) => (agent ? ` by ${agent}` : "");
const dry = (record) => (record.dry_run ? (record.holdout ? " (held out)" : " (dry run)") : "");
const ending = (outcome, verified) => (outcome ? `: ${outcome}${verified ? ", verified" : ""}` : "");
const RESOLUTIONS = {
  recovered: "it recovered",
  excused: "it is excused",
  run_ended: "the run ended",
  rules_changed: "the rules changed",
};

const WORDING = {
  run: ({ status, outcome, verified, agent, reason, note, attempt }) => ({
    status: outcome === "success" && !verified ? "unverified" : (outcome ?? status),
    title: `${attempt ? `Attempt ${attempt}` : "Run"} ${status}${by(agent)}${ending(outcome, verified)}`,
    reasons: [reason],
    note,
  }),
  pinned: ({ reason }) => ({ title: "The run's invariants, labels and parent were set", reasons: [reason] }),
  wait: ({ status, agent, reason, timed_out }) => ({
    status: status === "started" ? "waiting" : timed_out ? "overdue" : "resumed",
    title: `${agent ?? "The run"} ${status === "started" ? "began to wait" : timed_out ? "waited too long" : "stopped waiting"}`,
    reasons: [reason],
  }),
  child: ({ child, status, outcome, attempt, reason }) => ({
    status: outcome ?? status,
    title: `Child ${child.scope} ${child.run}${attempt ? `, attempt ${attempt},` : ""} ${status}${ending(outcome)}`,
    reasons: [reason],
  }),
  state: ({ state, status, previous, reason }) => ({
    status,
    title: `${state} is ${status}${previous === "pending" ? "" : `, was ${previous}`}`,
    reasons: [reason],
  }),
  stage: ({ stage, status, reopened }) => ({ status, title: `Stage ${stage} ${reopened ? "reopened" : status}` }),
  reliability: (record) => ({
    status: record.score == null ? "pending" : record.risk,
    title: `Score ${score(record.score)}, ${record.risk} risk`,
    reasons: [record.causes.length > 0 && `caused by ${record.causes.join(", ")}`],
  }),
  action: (record) => ({
    status: record.type,
    title: actionTitle(record),
    reasons: [record.reason],
    value: record.policy && Object.keys(record.parameters).length ? record.parameters : null,
  }),
  held: (record) => ({ status: "held", title: `${record.policy} is on hold${dry(record)}`, reasons: [record.detail] }),
  resolved: (record) => ({
    status: record.reason === "recovered" ? "done" : "excused",
    title: `${record.policy} is resolved${dry(record)}: ${RESOLUTIONS[record.reason] ?? record.reason}`,
  }),
  cleared: ({ command, reason }) => ({ status: "done", title: `Cleared: ${words(command)}`, reasons: [reason] }),
  ack: ({ agent, status, policy, note }) => ({
    status,
    title: `${agent ?? "An agent"} answered ${policy ?? "an action"}: ${status}`,
    note,
  }),
  gate: (record) => ({
    status: record.allowed ? "allowed" : "refused",
    title: `${record.allowed ? "Allowed" : "Refused"}: ${gateSubject(record)}${by(record.agent)}`,
    reasons: record.authority ? [`The receiver may plan: ${authorityText(record.authority)}`] : record.reasons,
    note: record.status === "planned" ? record.review?.note : null,
  }),
  effect: ({ effect, name, status, reason, note, receipt, earlier_reviews }) => ({
    status,
    title: `${name ?? "Effect"} ${effect}: ${words(status)}`,
    reasons: [reason],
    note,
    value: receipt,
    reviews: earlier_reviews,
  }),
  challenge: ({ claim, status, agent, note, counter_evidence, missing_evidence, evidence }) => ({
    status: CHALLENGE[status].look,
    title: `${agent} ${CHALLENGE[status].verb} the claim “${claim}”`,
    note,
    value: evidence ?? counter_evidence ?? missing_evidence,
  }),
  commitment: ({ commitment, status, to }) => ({
    status,
    title: `Commitment ${commitment}${to ? ` to ${to}` : ""} is ${status}`,
  }),
  verdict: ({ judge, passed, agent, note }) => ({
    status: passed ? "done" : "failed",
    title: `A ${judge} verdict${by(agent)}: ${passed ? "passed" : "failed"}`,
    note,
  }),
  ignored: ({ detail }) => ({ status: "skipped", title: "An event was ignored", reasons: [detail] }),
};

export function describe(record) {
  const worded = WORDING[record.kind]?.(record) ?? { title: record.kind, reasons: [record.reason] };
  return { ...worded, reasons: (worded.reasons ?? []).filter(Boolean) };
}

/** False for a record that only repeats its neighbour or the chart. */
export function isNotable(record) {
  if (record.kind === "gate")
    return !record.allowed || record.gate === "handoff" || (record.review && record.status === "planned");
  if (record.kind === "action") return record.policy || !["pause", "resume", "abort"].includes(record.type);
  if (record.kind === "wait") return !record.effect;
  if (record.kind === "ignored") return record.reason === "paused_again";
  if (record.kind === "pinned") return record.reason;
  return !["reliability", "cleared"].includes(record.kind);
}

function actionTitle(record) {
  const { type, policy, command, target, attempt } = record;
  if (type === "mode") return `Mode ${command === "restore" ? "restored" : "set"} to ${record.mode}`;
  const what = policy ? `${policy} fired: ${type}${command ? ` ${command}` : ""}` : `Sent ${type}`;
  const about = !policy && command && command !== type ? `: ${words(command)}` : "";
  return `${what}${about}${target ? ` to ${target}` : ""}${attempt > 1 ? `, attempt ${attempt}` : ""}${dry(record)}`;
}

function gateSubject({ gate, edge, effect, claim }) {
  if (gate === "handoff") return `handoff ${edge}`;
  if (gate === "challenge") return `challenge event for the claim “${claim}”`;
  return gate === "approval" ? `${claim} ${effect}` : `${effect} ${words(claim ?? "")}`;
}
