// Each state's value against its criteria, with its streak and freshness. Unhealthy states come first.

import { NONE, score } from "../core/format.js";
import { html } from "../core/html.js";
import { visible } from "../core/json.js";
import { Card, Table } from "../parts/layout.js";
import { Status } from "../parts/status.js";
import { Relative } from "../parts/time.js";
import { Value } from "../parts/value.js";

const UNHEALTHY = ["degraded", "failed", "stale", "missing"];

const urgency = (state) => Number(state.cause) + Number(UNHEALTHY.includes(state.status));

export function States({ standing }) {
  const states = Object.entries(standing.states).sort(([, a], [, b]) => urgency(b) - urgency(a));
  if (!states.length) return null;
  return html`
    <${Card} title="States">
      <${Table} kind="states" columns=${["state", "status", "value", "criteria", "score", "freshness"]}>
        ${states.map(([name, state]) => html`<${Row} key=${name} name=${name} state=${state} />`)}
      <//>
    <//>
  `;
}

function Row({ name, state }) {
  const criteria = Object.entries(state.criteria);
  return html`
    <tr>
      <th scope="row">${name}<small>${state.description}</small></th>
      <td>
        <div class="line">
          <${Status} of=${state.status} />
          ${state.cause && html`<strong class="status bad">cause</strong>`}
          ${state.blocked && html`<span class="muted">blocked</span>`}
        </div>
        ${
          state.streak > 0 &&
          html`
          <small>${state.streak} of ${state.streak_needed} readings in a row needed to change status</small>
        `
        }
        ${state.status === "stale" && state.level && html`<small>${state.level} at its last report</small>`}
      </td>
      <td data-name="Value" class="wide">
        ${state.value === null && !state.reported_at ? NONE : html`<${Value} of=${state.value} />`}
        ${state.confidence != null && html`<small>confidence ${state.confidence}</small>`}
        ${UNHEALTHY.includes(state.status) && !state.cause && html`<small>${visible(state.reason)}</small>`}
      </td>
      <td class="wide">
        ${criteria.map(([level, text]) => html`<div class="criterion"><span>${level}</span><code>${text}</code></div>`)}
      </td>
      <td data-name="Score">${score(state.score)}</td>
      <td><${Freshness} state=${state} /></td>
    </tr>
  `;
}

function Freshness({ state: { status, reported_at, agent, stale_at, due_at, optional, value } }) {
  const unheard = value === null ? `no report${optional ? " (optional)" : ""}` : NONE;
  return html`
    ${reported_at ? html`<${Relative} time=${reported_at} />` : html`<span class="muted">${unheard}</span>`}
    ${agent && html`<small>by ${agent}</small>`}
    ${stale_at && html`<small>${status === "stale" ? "went" : "goes"} stale <${Relative} time=${stale_at} /></small>`}
    ${due_at && html`<small>due <${Relative} time=${due_at} /></small>`}
  `;
}
