// Keeps a person's place: going back returns to where they had scrolled, once the page has loaded that far.

const PATIENCE = 10_000;

// The browser would restore it at once, on a page that is still empty.
history.scrollRestoration = "manual";

const scrolled = new Map();
let entry = mark();
let stop = () => {};

/** Tells one entry of the browser's history from another. */
function mark() {
  if (!history.state?.entry) history.replaceState({ entry: `${Date.now()} ${Math.random()}` }, "");
  return history.state.entry;
}

addEventListener("hashchange", () => {
  scrolled.set(entry, scrollY);
  entry = mark();
});
for (const type of ["wheel", "touchmove", "keydown", "pointerdown"]) {
  addEventListener(type, () => stop(), { passive: true });
}

/** For a page that has just come: to its top, or to where it was left. */
export function restorePlace() {
  stop();
  const top = scrolled.get(entry) ?? 0;
  scrollTo(0, top);
  if (!top) return;
  const growth = new ResizeObserver(() => scrollTo(0, top));
  const timer = setTimeout(() => stop(), PATIENCE);
  stop = () => {
    growth.disconnect();
    clearTimeout(timer);
  };
  growth.observe(document.querySelector("main"));
}

/** The address of the list of runs as it was last shown, filters and page included. */
export const lastList = { address: "#/" };
