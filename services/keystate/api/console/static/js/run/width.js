// Lets a drawing follow the width of its frame.

import { useLayoutEffect, useRef, useState } from "../core/html.js";

/** Gives a `ref` for the frame, and its inner width: null until that is known. */
export function useWidth() {
  const frame = useRef();
  const [width, setWidth] = useState(null);
  useLayoutEffect(() => {
    const observer = new ResizeObserver(([entry]) => setWidth(Math.floor(entry.contentRect.width) || null));
    observer.observe(frame.current);
    return () => observer.disconnect();
  }, []);
  return [frame, width];
}
