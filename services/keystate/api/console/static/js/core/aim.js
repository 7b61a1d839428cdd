// Whether someone is about to click or press something, in which case a list must not move.

// A pointer that was left lying on a row must not freeze the page for the night.
const PATIENCE = 10_000;
const TARGETS = "main :is(a, button, select, summary, tbody tr):hover, main :is(a, summary):focus-visible";

let stirredAt = -Infinity;

for (const type of ["pointermove", "pointerdown", "keydown"]) {
  addEventListener(type, () => (stirredAt = performance.now()), { passive: true });
}

export function isAiming() {
  return performance.now() - stirredAt < PATIENCE && document.querySelector(TARGETS) !== null;
}
