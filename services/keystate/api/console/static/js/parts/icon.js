// Icons, as strokes on a grid of 16. Each stands beside words that say the same.

import { html } from "../core/html.js";

const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 0 0 0-12.5";

export const SHAPES = {
  check: "M3 8.5l3.2 3.2L13 4.5",
  cross: "M4 4l8 8M12 4l-8 8",
  warning: "M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.01",
  stop: "M5.4 1.75h5.2l3.65 3.65v5.2l-3.65 3.65H5.4L1.75 10.6V5.4zM8 5v3.5M8 11v.01",
  ring: "M8 3.5a4.5 4.5 0 1 0 0 9a4.5 4.5 0 0 0 0-9",
  dash: "M4 8h8",
  clock: `${RING}M8 4.75V8l2.25 1.5`,
  question: `${RING}M6.2 6.4a1.85 1.85 0 1 1 2.6 1.7c-.5.25-.8.6-.8 1.1M8 11.4v.01`,
  pause: "M5.5 3.5v9M10.5 3.5v9",
  play: "M5 3l8 5l-8 5z",
  pulse: "M1.5 8h3l2-4.5l3 9l2-4.5h3",
  person: "M8 2.5a2.5 2.5 0 1 0 0 5a2.5 2.5 0 0 0 0-5M3 13.5c.4-2.4 2.3-3.6 5-3.6s4.6 1.2 5 3.6",
  retry: "M13 8a5 5 0 1 1-1.6-3.7L13 5.8M13 2.5v3.3H9.7",
  down: "M8 3v10M4 9l4 4l4-4",
  next: "M6 3.5L10.5 8L6 12.5",
  bell: "M3 11.5h10l-1.2-2V6.3a3.8 3.8 0 0 0-7.6 0v3.2zM6.8 13.75h2.4",
  pen: "M2.5 13.5l.7-3l7.8-7.8l2.3 2.3l-7.8 7.8zM9.5 4.2l2.3 2.3",
  out: "M9.5 2.5h4v4M13.5 2.5L7.5 8.5M11.5 9.5v4h-9v-9h4",
  contrast: `${RING}M8 1.75v12.5M8 5h5M8 8h6M8 11h5`,
};

export function Icon({ name }) {
  return html`<svg class="icon" viewBox="0 0 16 16" aria-hidden="true"><path d=${SHAPES[name]} /></svg>`;
}
