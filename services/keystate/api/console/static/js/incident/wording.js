// An incident in words, for the first page and its own.

import { get } from "../core/api.js";
import { count, number } from "../core/format.js";

const ENOUGH_CALLS = 3;

/** A paused run calls no tool, so it is the other runs' calls that show whether the tool has recovered. */
export async function loadTraffic(incidents) {
  return incidents.some(({ tool }) => tool) ? (await get("v1/traffic", { window: "1m" })).traffic : [];
}

export function titleOf({ runs, status, policy, cause }) {
  return policy ? `${count(runs, "run")} ${status}: ${cause}` : `${count(runs, "run")} ${cause}`;
}

export function claimText({ runs, claimed, claimed_by }) {
  return `${claimed < runs ? `${number(claimed)} ` : ""}claimed by ${claimed_by.join(", ")}`;
}

export function clearedText({ scope, runs, cleared, tool }, traffic) {
  if (cleared === runs) return "The cause has cleared";
  if (cleared) return `The cause has cleared in ${number(cleared)} of ${count(runs, "run")}`;
  const { calls, failures } =
    traffic.find((row) => row.kind === "step" && row.scope === scope && row.name === tool) ?? {};
  if (!tool || failures || !(calls >= ENOUGH_CALLS)) return null;
  return `The cause has cleared: all ${number(calls)} calls of ${tool} in the last minute succeeded`;
}
