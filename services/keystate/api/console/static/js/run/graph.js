// The states and what they depend on, with the causes marked. The table of states says the same in words.

import { Graph as Layout, layout } from "../../vendor/dagre/dagre.js";
import { percent, score, shortened } from "../core/format.js";
import { html, useMemo } from "../core/html.js";
import { jsonText } from "../core/json.js";
import { SHAPES } from "../parts/icon.js";
import { Card } from "../parts/layout.js";
import { lookOf, Status } from "../parts/status.js";
import { useWidth } from "./width.js";

const NODE = { height: 50, leastWidth: 136, perLetter: 7.6, padding: 26, longestName: 28 };
// Below this the words are too small to read, so the graph scrolls instead.
const LEAST_SCALE = 0.8;

export function Graph({ standing: { states, stages } }) {
  const [frame, room] = useWidth();
  const shape = Object.entries(states).map(([name, state]) => [name, [...state.dependencies, ...state.inputs]]);
  const placed = useMemo(() => room && fit(shape, room), [JSON.stringify(shape), room]);
  return html`
    <${Card} title="Dependencies" aside=${shape.length > 0 && "An arrow points from a state to what depends on it"}>
      <${Stages} stages=${stages} />
      <div class="graph" ref=${frame} tabindex="0" role="group" aria-label="Dependency graph">
        ${!shape.length && html`<p class="empty">This run has no states.</p>`}
        ${shape.length > 0 && placed && html`<${Drawing} placed=${placed} states=${states} room=${room} />`}
      </div>
    <//>
  `;
}

/** Left to right, unless top to bottom suits a narrow space better. */
function fit(shape, room) {
  const across = place(shape, "LR");
  if (across.graph().width * LEAST_SCALE <= room) return across;
  const down = place(shape, "TB");
  return down.graph().width < across.graph().width ? down : across;
}

function place(shape, rankdir) {
  const graph = new Layout().setGraph({ rankdir, nodesep: 22, ranksep: 40, marginx: 4, marginy: 12 });
  // Nodes go by number, because the library keeps them in plain objects and a state may be named `constructor`.
  const numbers = new Map(shape.map(([name], index) => [name, String(index)]));
  for (const [name, id] of numbers) {
    const width = Math.max(NODE.leastWidth, Math.min(name.length, NODE.longestName) * NODE.perLetter + NODE.padding);
    graph.setNode(id, { name, width, height: NODE.height });
  }
  for (const [name, sources] of shape) {
    for (const source of sources.filter((each) => numbers.has(each))) {
      graph.setEdge(numbers.get(source), numbers.get(name), { source });
    }
  }
  layout(graph);
  return graph;
}

function Drawing({ placed, states, room }) {
  const { width, height } = placed.graph();
  const scale = Math.max(LEAST_SCALE, Math.min(1, room / width));
  const causes = Object.keys(states).filter((name) => states[name].cause);
  return html`
    <svg role="img" aria-label="Causes: ${causes.join(", ") || "none"}" viewBox="0 0 ${width} ${height}"
      width=${Math.floor(width * scale)} height=${Math.floor(height * scale)}>
      <marker id="arrow" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="8" markerHeight="8"
        markerUnits="userSpaceOnUse" orient="auto"><path d="M0 0l8 4l-8 4z" /></marker>
      ${placed.edges().map((edge) => html`<${Edge} ...${placed.edge(edge)} states=${states} />`)}
      ${placed.nodes().map((id) => html`<${Node} node=${placed.node(id)} state=${states[placed.node(id).name]} />`)}
    </svg>
  `;
}

function Edge({ points, source, states }) {
  const at = ({ x, y }) => `${x} ${y}`;
  const between = (a, b) => ({ x: (a.x + b.x) / 2, y: (a.y + b.y) / 2 });
  const bends = points.slice(1, -1).map((point, index) => `Q${at(point)} ${at(between(point, points[index + 2]))}`);
  const troubled = states[source].cause || states[source].blocked;
  return html`<path class="edge ${troubled ? "troubled" : ""}" marker-end="url(#arrow)"
    d="M${at(points[0])}${bends.join("")}L${at(points.at(-1))}" />`;
}

function Node({ node: { name, x, y, width, height }, state }) {
  const { tone, icon } = lookOf(state.status);
  const mark = state.cause ? "cause" : state.blocked ? "blocked" : "";
  const value = state.value == null ? "" : ` · ${shortened(jsonText(state.value), 6)}`;
  return html`
    <g class="node ${tone} ${mark && `is-${mark}`}" transform="translate(${x - width / 2} ${y - height / 2})">
      <title>${name}: ${state.reason || state.status}</title>
      <rect width=${width} height=${height} rx="8" />
      <text class="name" x="12" y="22">${shortened(name, NODE.longestName)}</text>
      <path class="icon" d=${SHAPES[icon]} transform="translate(11 29) scale(0.8)" />
      <text class="state" x="28" y="39.5">${state.status}${value}</text>
      ${
        mark &&
        html`
        <g class="mark" transform="translate(${width - 68} -8)">
          <rect width="60" height="16" rx="8" /><text x="30" y="11.5">${mark}</text>
        </g>
      `
      }
    </g>
  `;
}

function figuresOf(stage) {
  const slack = stage.slack != null && `${percent(stage.slack)} of its time left`;
  return [stage.score != null && `score ${score(stage.score)}`, slack].filter(Boolean).join(" · ");
}

function Stages({ stages }) {
  const all = Object.entries(stages);
  if (!all.length) return null;
  return html`
    <ol class="stages" aria-label="Stages">
      ${all.map(
        ([name, stage]) => html`
        <li key=${name}>
          <div class="line">
            <strong>${name}</strong>
            <${Status} of=${stage.status === "waiting" ? "pending" : stage.status} label=${stage.status} plain />
          </div>
          <small>${figuresOf(stage)}</small>
        </li>
      `,
      )}
    </ol>
  `;
}
