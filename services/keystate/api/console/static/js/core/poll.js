// Keeps what a page shows up to date.

import { isAiming } from "./aim.js";
import { useEffect, useRef, useState } from "./html.js";

const EVERY = 2000;
const EVERY_WHEN_HIDDEN = 20_000;
// A slow answer is asked for less often, so that open consoles do not keep a busy server busy.
const REST_PER_WORK = 8;

/**
 * Calls `load(previous)` repeatedly, and starts over when `keys` change.
 *
 * The last `data` stays through an `error`. While it belongs to earlier keys, `outdated` is true. With `steady`, an
 * update is held back while someone is about to click, and `held` is true.
 */
export function usePoll(load, keys, { steady = false } = {}) {
  const key = JSON.stringify(keys);
  const [state, setState] = useState({ key });
  const refresh = useRef(null);

  useEffect(() => {
    let timer, shown;
    let round = 0;

    async function look(mayHold) {
      clearTimeout(timer);
      const [thisRound, startedAt] = [++round, performance.now()];
      const { data, error } = await load(shown).then(
        (data) => ({ data }),
        (error) => ({ error }),
      );
      if (thisRound !== round) return;
      const held = Boolean(mayHold && data && shown && isAiming() && JSON.stringify(data) !== JSON.stringify(shown));
      if (data && !held) shown = data;
      setState({ key, data: shown, error, held });
      const rest = Math.max(EVERY, (performance.now() - startedAt) * (error ? 0 : REST_PER_WORK));
      timer = setTimeout(look, document.hidden ? EVERY_WHEN_HIDDEN : Math.min(rest, EVERY_WHEN_HIDDEN), steady);
    }

    const wake = () => document.hidden || look(false);
    refresh.current = () => look(false);
    document.addEventListener("visibilitychange", wake);
    look(false);
    return () => {
      round += 1;
      refresh.current = null;
      clearTimeout(timer);
      document.removeEventListener("visibilitychange", wake);
    };
  }, [key]);

  return { ...state, outdated: state.key !== key, refresh: async () => refresh.current?.() };
}
