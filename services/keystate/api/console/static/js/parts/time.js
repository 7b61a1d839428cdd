// Instants, in the reader's own zone. The tooltip has the record's own text, in UTC.

import { useNow } from "../core/clock.js";
import { day, duration, timeOfDay } from "../core/format.js";
import { html } from "../core/html.js";

const stamp = (time, text) => html`<time datetime=${time} title=${time}>${text}</time>`;

export function Relative({ time }) {
  const ahead = Date.parse(time) - useNow();
  return stamp(time, ahead > 1000 ? `in ${duration(ahead)}` : `${duration(-ahead)} ago`);
}

export const Age = ({ time }) => stamp(time, duration(useNow() - Date.parse(time)));
export const Moment = ({ time }) => stamp(time, `${day(time)}, ${timeOfDay(time)}`);
export const TimeOfDay = ({ time }) => stamp(time, timeOfDay(time));
