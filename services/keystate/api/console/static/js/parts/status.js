// How each status looks: always a word and a shape, with colour on top.

import { score, words } from "../core/format.js";
import { html } from "../core/html.js";
import { Icon } from "./icon.js";

const LOOKS = [
  ["good", "check", "healthy low done success verified met confirmed authorized fulfilled approved allowed delivered"],
  ["good", "check", "cleared"],
  ["good", "pulse", "live"],
  ["good", "play", "resume resumed"],
  ["warn", "warning", "degraded elevated partial unverified"],
  ["warn", "clock", "stale delayed overdue"],
  ["warn", "pause", "paused pause held"],
  ["warn", "retry", "retry reconcile reconciling"],
  ["warn", "down", "downgrade"],
  ["warn", "bell", "alert fired"],
  ["bad", "cross", "failed failure aborted abort denied rejected refused missed exhausted detached"],
  ["bad", "stop", "critical quarantined burning"],
  ["bad", "question", "missing unknown human_review abandoned"],
  ["bad", "person", "takeover"],
  ["info", "pen", "planned mode"],
  ["info", "person", "claimed decision"],
  ["info", "play", "started"],
  ["info", "clock", "sent promised waiting"],
  ["quiet", "dash", "released skipped expired not_committed excused deleted"],
];
const BY_STATUS = new Map(
  LOOKS.flatMap(([tone, icon, statuses]) => statuses.split(" ").map((status) => [status, { tone, icon }])),
);

export const lookOf = (status) => BY_STATUS.get(status) ?? { tone: "quiet", icon: "ring" };

export function Status({ of, label = words(of), plain = false }) {
  const { tone, icon } = lookOf(of);
  return html`<span class="${plain ? "status" : "status badge"} ${tone}"><${Icon} name=${icon} />${label}</span>`;
}

/** An unverified success was reported by the agent, but its states do not confirm it. */
export function RunStatus({ run, plain }) {
  const status = run.status === "live" && (run.waiting || run.waits?.length) ? "waiting" : run.status;
  if (run.outcome !== "success") return html`<${Status} of=${run.outcome ?? status} plain=${plain} />`;
  const of = run.verified ? "verified" : "unverified";
  return html`<${Status} of=${of} label="${of} success" plain=${plain} />`;
}

/** A run without a score counts as low risk, but must not look healthy. */
export function Risk({ run, plain }) {
  if (run.score == null) return html`<${Status} of="pending" label="no score" plain=${plain} />`;
  return html`<${Status} of=${run.risk} label="${run.risk} ${score(run.score)}" plain=${plain} />`;
}

export function Meter({ share, tone }) {
  const width = `${Math.max(0, Math.min(1, share ?? 0)) * 100}%`;
  return html`<span class="meter ${tone}" aria-hidden="true"><span style=${{ width }} /></span>`;
}
