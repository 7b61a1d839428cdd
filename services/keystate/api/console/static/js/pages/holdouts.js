// The measured effect of each of a scope's policies that has a holdout.

import { get, scopePath } from "../core/api.js";
import { cost, count, duration, number, percent } from "../core/format.js";
import { html } from "../core/html.js";
import { usePoll } from "../core/poll.js";
import { Card, Freshness, Notice, Table } from "../parts/layout.js";

const TONES = { helps: "good", harms: "bad", no_effect: "warn", too_few_runs: "info" };

const seconds = (value) => (value < 600 ? `${number(value, 1)}s` : duration(value * 1000));
const signed = (value, shown) => `${value < 0 ? "−" : "+"}${shown(Math.abs(value))}`;
const points = (share) => number(share * 100, 1);

export function Holdouts({ scope }) {
  const poll = usePoll(() => get(`${scopePath(scope)}/holdouts`), [scope]);
  return poll.data?.holdouts.map(
    (effect) => html`
      <${Card} key=${effect.policy} title="Effect of ${effect.policy}"
        aside=${html`Holdout ${percent(effect.holdout, 1)} <${Freshness} poll=${poll} />`}>
        <${Notice} tone=${TONES[effect.finding]} title=${effect.conclusion} lines=${[groups(effect)]} />
        ${effect.success && html`<${Estimates} effect=${effect} />`}
      <//>
    `,
  );
}

function groups({ fired, held_out, unfinished }) {
  const rest = unfinished ? ` Not counted: ${count(unfinished, "unfinished run")}.` : "";
  return `It fired in ${count(fired, "run")}, and was held out in ${number(held_out)}.${rest}`;
}

function Estimates({ effect }) {
  const row = (name, { fired, held_out, low, high }, shown, change = shown, unit = "") => html`
    <tr key=${name}>
      <th scope="row">${name}</th>
      <td data-name="Fired">${shown(fired)}</td>
      <td data-name="Held out">${shown(held_out)}</td>
      <td data-name="Difference">${signed(fired - held_out, change)}${unit}</td>
      <td data-name="95% interval">${signed(low, change)} to ${signed(high, change)}</td>
    </tr>
  `;
  return html`
    <${Table} columns=${["measure", "fired", "held out", "difference", "95% interval"]}>
      ${row("Success", effect.success, percent, points, " points")}
      ${effect.cost.fired + effect.cost.held_out > 0 && row("Mean cost", effect.cost, cost)}
      ${row("Mean duration", effect.duration, seconds)}
    <//>
  `;
}
