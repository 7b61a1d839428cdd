// The server's time. On a laptop whose clock is wrong, an approval must not seem to have an hour left.

import { useEffect, useState } from "./html.js";

// The Date header is in whole seconds and takes a while to come, so a small difference means nothing.
const TOLERANCE = 5000;

let skew = 0;

export function setServerTime(instant) {
  const difference = instant - Date.now();
  if (Math.abs(difference - skew) > TOLERANCE) skew = Math.abs(difference) > TOLERANCE ? difference : 0;
}

export const now = () => Date.now() + skew;

export function useNow() {
  const [, setTicks] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => setTicks((ticks) => ticks + 1), 1000);
    return () => clearInterval(timer);
  }, []);
  return now();
}
