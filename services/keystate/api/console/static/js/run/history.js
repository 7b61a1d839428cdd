// Follows one run: where it stands, and its records, of which only new ones are asked for.

import { ApiError, get, runPath } from "../core/api.js";
import { useState } from "../core/html.js";
import { usePoll } from "../core/poll.js";

const DEPTH = 2000;
// In one column the buttons are below text that changes, so news must wait as it does in a list.
const oneColumn = matchMedia("(max-width: 60rem)");

/** `data` is `{standing, records, deliveries}`. A long run gives its latest records, and more after `deepen`. */
export function useRun(scope, run) {
  const [depth, setDepth] = useState(DEPTH);
  const poll = usePoll((before) => load(scope, run, depth, before), [scope, run, depth], { steady: oneColumn.matches });
  return { ...poll, deepen: () => setDepth(depth * 2) };
}

async function load(scope, run, depth, before) {
  if (run === "." || run === "..") {
    throw new ApiError(400, `a browser cannot ask for a run named "${run}". Use keystate status`);
  }
  const path = runPath(scope, run);
  const [standing, { deliveries }] = await Promise.all([get(path), get(`${path}/deliveries`)]);
  // An id can begin another life, whose records count from 1 again.
  let records = before?.standing.started === standing.started ? before.records : [];
  let after = Math.max(records.at(-1)?.seq ?? 0, standing.seq - depth);
  while (after !== null && after < standing.seq) {
    const page = await get(`${path}/records`, { after });
    records = records.concat(page.records).slice(-depth);
    after = page.next;
  }
  return { standing, records, deliveries };
}
