// Scores over time, with the run's actions on the same axis.

import uPlot from "../../vendor/uplot/uplot.js";
import { count, day, score, timeOfDay } from "../core/format.js";
import { html, useEffect, useMemo } from "../core/html.js";
import { useTheme } from "../core/theme.js";
import { Card } from "../parts/layout.js";
import { lookOf } from "../parts/status.js";
import { useWidth } from "./width.js";

const HEIGHT = 200;
const FONT = "12px Inter, system-ui, sans-serif";
const DASHES = [
  [5, 4],
  [2, 3],
  [9, 3, 2, 3],
  [12, 5],
];

export function ScoreChart({ records }) {
  const [frame, width] = useWidth();
  const theme = useTheme();
  const history = useMemo(() => historyOf(records), [records]);
  useEffect(() => {
    if (!history || !width) return undefined;
    const chart = new uPlot(options(history, width), history.columns, frame.current);
    return () => chart.destroy();
  }, [history, width, theme]);

  const summary = history && `Lowest ${score(history.lowest)} · ${count(history.actions.length, "action")}`;
  return html`
    <${Card} title="Scores and actions" aside=${summary}>
      ${!history && html`<p class="empty">Nothing has a score yet.</p>`}
      <div class="chart" ref=${frame} aria-hidden="true" />
    <//>
  `;
}

function historyOf(records) {
  const seconds = (record) => Date.parse(record.time) / 1000;
  const changes = records.filter((record) => record.kind === "reliability");
  const scores = changes.map((change) => change.score).filter((value) => value != null);
  if (!scores.length) return null;
  const stages = [...new Set(changes.flatMap((change) => Object.keys(change.stages)))];
  // The axis ends just after the last record: up to now, a night's pause would squeeze the story into one pixel.
  const [start, last] = [seconds(records[0]), seconds(records.at(-1))];
  const end = last + Math.max((last - start) * 0.12, 0.5);
  const points = [...changes, changes.at(-1)];
  return {
    stages,
    start,
    end,
    lowest: scores.reduce((lowest, value) => Math.min(lowest, value)),
    columns: [
      [...changes.map(seconds), end],
      points.map((point) => point.score),
      ...stages.map((stage) => points.map((point) => point.stages[stage] ?? null)),
    ],
    actions: records.filter((record) => record.kind === "action").map((action) => ({ ...action, at: seconds(action) })),
  };
}

function options({ stages, start, end, actions }, width) {
  const styles = getComputedStyle(document.documentElement);
  const colour = (name) => styles.getPropertyValue(`--${name}`);
  const line = { paths: uPlot.paths.stepped({ align: 1 }), points: { show: false }, value: (_, value) => score(value) };
  const axis = {
    font: FONT,
    stroke: colour("muted"),
    ticks: { show: false },
    grid: { stroke: colour("line"), width: 1 },
  };
  const tick = (time) => (end - start > 3 * 86_400 ? day(time * 1000) : timeOfDay(time * 1000));
  return {
    width,
    height: HEIGHT,
    padding: [26, 26, 0, 0],
    cursor: { y: false, drag: { x: false }, points: { show: false } },
    legend: { live: false },
    scales: { x: { range: [start, end] }, y: { range: [-0.03, 1.03] } },
    axes: [
      {
        ...axis,
        size: 28,
        space: 90,
        grid: { show: false },
        values: (_, times) => times.map((time) => (time % 1 ? "" : tick(time))),
      },
      { ...axis, size: 40, splits: () => [0, 0.5, 1] },
    ],
    series: [
      {},
      { ...line, label: "run", stroke: colour("accent"), fill: `${colour("accent")}18`, width: 2.5 },
      ...stages.map((label, index) => {
        const style = index % DASHES.length;
        return { ...line, label, stroke: colour(`series-${style}`), dash: DASHES[style], width: 1.5 };
      }),
    ],
    hooks: { draw: [(chart) => drawActions(chart, actions, colour)] },
  };
}

/** The latest are named first, and an action whose name would cover another's keeps only its line. */
function drawActions(chart, actions, colour) {
  const { ctx, bbox } = chart;
  const unit = uPlot.pxRatio;
  let taken = ctx.canvas.width;
  ctx.save();
  Object.assign(ctx, {
    font: `600 ${11 * unit}px Inter, system-ui`,
    textAlign: "left",
    textBaseline: "bottom",
    lineWidth: unit,
  });
  ctx.setLineDash([]);
  for (const action of actions.toReversed()) {
    const x = Math.round(chart.valToPos(action.at, "x", true));
    const name = action.dry_run ? `${action.type} (dry run)` : action.type;
    const width = ctx.measureText(name).width;
    ctx.strokeStyle = ctx.fillStyle = colour(action.dry_run ? "muted" : lookOf(action.type).tone);
    ctx.beginPath();
    ctx.moveTo(x, bbox.top + bbox.height);
    ctx.lineTo(x, bbox.top - 4 * unit);
    ctx.stroke();
    ctx.beginPath();
    ctx.arc(x, bbox.top - 4 * unit, 3 * unit, 0, 2 * Math.PI);
    ctx.fill();
    const left = Math.min(x - width / 2, taken - width);
    if (left < 0 || left + width < x) continue;
    ctx.fillText(name, left, bbox.top - 10 * unit);
    taken = left - 6 * unit;
  }
  ctx.restore();
}
