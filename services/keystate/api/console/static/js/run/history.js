// Polls one run's status and records. Only new records are fetched.

import { ApiError, get, runPath } from "../core/api.js";
import { useState } from "../core/html.js";
import { usePoll } from "../core/poll.js";

const DEPTH = 2000;
// In one column the buttons are below text that changes, so updates are held back as they are in a list.
const oneColumn = matchMedia("(max-width: 60rem)");

/** `data` is `{standing, records, deliveries}`. A long run gives its latest records, and more after `deepen`. */
export function useRun(scope, run) {
  const [depth, setDepth] = useState(DEPTH);
  const poll = usePoll((before) => load(scope, run, depth, before), [scope, run, depth], { steady: oneColumn.matches });
  return { ...poll, deepen: () => setDepth(depth * 2) };
}

export function useStanding(scope, run) {
  return usePoll(async () => get(pathOf(scope, run)), [scope, run], { steady: oneColumn.matches });
}

/** `data` is `{standing, records, after}`, with all the records of one effect, however early in the run they are. */
export function useRecordsOfEffect(scope, run, effect) {
  async function load(before) {
    const standing = await get(pathOf(scope, run));
    let { records, after } = sameRun(before, standing) ? before : { records: [], after: 0 };
    for (let more = after < standing.seq; more; ) {
      const page = await get(`${pathOf(scope, run)}/records`, { after, kind: ["effect", "gate"] });
      records = records.concat(page.records.filter((record) => record.effect === effect));
      after = page.records.at(-1)?.seq ?? after;
      more = page.next !== null;
    }
    return { standing, records, after };
  }
  return usePoll(load, [scope, run, effect], { steady: oneColumn.matches });
}

/** Once a run is forgotten, its id can start another, whose records count from 1 again. */
const sameRun = (before, standing) => before?.standing.started === standing.started;

function pathOf(scope, run) {
  if (run !== "." && run !== "..") return runPath(scope, run);
  throw new ApiError(400, `a browser cannot ask for a run named "${run}". Use keystate status`);
}

async function load(scope, run, depth, before) {
  const path = pathOf(scope, run);
  const [standing, { deliveries }] = await Promise.all([get(path), get(`${path}/deliveries`)]);
  let records = sameRun(before, standing) ? before.records : [];
  let after = Math.max(records.at(-1)?.seq ?? 0, standing.seq - depth);
  while (after !== null && after < standing.seq) {
    const page = await get(`${path}/records`, { after });
    records = records.concat(page.records).slice(-depth);
    after = page.next;
  }
  return { standing, records, deliveries };
}
