// One scope: the spans it was sent, the text of each revision of its rules, what that changed, and refused edits.

import { diffArrays } from "../../vendor/jsdiff/diff/array.js";
import { get, scopePath } from "../core/api.js";
import { capital, count, number, percent } from "../core/format.js";
import { html, useMemo } from "../core/html.js";
import { lookUp } from "../core/json.js";
import { usePoll } from "../core/poll.js";
import { linkWith } from "../core/routes.js";
import { Card, Empty, Freshness, Notice, Pending, Table, useTitle } from "../parts/layout.js";
import { Status } from "../parts/status.js";
import { Moment } from "../parts/time.js";
import { Id, Runbook } from "../parts/value.js";
import { Holdouts } from "./holdouts.js";
import { RefusedEdit, RulesStatus } from "./rules.js";

const CONTEXT = 3;
const DIFF_WITHIN = 500;

export function ScopePage({ scope, query }) {
  const poll = usePoll(() => get(scopePath(scope)), [], { steady: true });
  const rules = poll.data;
  useTitle(`Rules of ${scope}`);
  return html`
    <header class="heading">
      <p class="crumbs"><a href="#/rules">Rules</a></p>
      <h1>${scope}</h1>
      <div class="badges">
        ${rules && html`<${RulesStatus} rules=${rules} refused=${rules.refused.some(({ standing }) => standing)} />`}
        <${Runbook} url=${rules?.runbook} /><${Freshness} poll=${poll} />
      </div>
    </header>
    ${rules ? html`<${Revisions} scope=${scope} rules=${rules} query=${query} />` : html`<${Pending} poll=${poll} />`}
  `;
}

function Revisions({ scope, rules: { history, refused, deleted, spans, false_alarms }, query }) {
  // A revert gives a revision its old name again, so the history links by time.
  const found = history.findIndex(({ time, revision }) => (query.at ? time === query.at : revision === query.revision));
  const index = Math.max(0, found);
  const [chosen, before] = history.slice(index);
  const standing = refused.filter((edit) => edit.standing);
  return html`
    ${standing.map((edit) => html`<${RefusedEdit} edit=${edit} />`)}
    ${
      found < 0 &&
      (query.at || query.revision) &&
      html`
      <${Notice} tone="info" title="That revision is no longer kept. This is the latest." />
    `
    }
    <div class="split">
      <div class="stack">
        ${!index && html`<${Holdouts} key=${scope} scope=${scope} />`}
        ${!index && false_alarms && html`<${FalseAlarms} ...${false_alarms} />`}
        ${!index && spans.length > 0 && html`<${Spans} spans=${spans} />`}
        ${
          chosen.text != null &&
          before?.text != null &&
          html`
          <${Card} title="What it changed"
            aside=${before.revision === chosen.revision ? "Only comments or layout" : `Compared with ${before.revision}`}>
            <${AllChanges} before=${before} after=${chosen} />
          <//>
        `
        }
        <${Card} title=${chosen.text == null ? "Deleted" : `Revision ${chosen.revision}`}
          aside=${index ? "No longer active" : !deleted && "Active"}>
          ${
            chosen.text == null
              ? html`<${Empty}>The scope was deleted. Its live runs finish under its last rules.<//>`
              : html`<${Source} text=${chosen.text} />`
          }
        <//>
        ${
          Object.entries(chosen.patterns).map(
            ([name, text]) => html`
          <${Card} title=${titleOf(name)}><${Source} text=${readable(name, text)} /><//>
        `,
          )
        }
        ${pastEdits(refused).map((edit) => html`<${RefusedEdit} edit=${edit} fixed=${!standing.length} />`)}
      </div>
      <${Card} title="History">
        <ol class="revisions">
          ${history.map(
            ({ time, revision }, at) => html`
            <li key=${time}>
              <a href=${linkWith({ at: time, revision: null })} aria-current=${at === index ? "true" : null}>
                <code>${revision ?? "deleted"}</code><small><${Moment} time=${time} /></small>
              </a>
            </li>
          `,
          )}
        </ol>
      <//>
    </div>
  `;
}

/** Each without the errors that still stand, which may have moved to another line. */
function pastEdits(refused) {
  const message = (error) => error.replace(/:\d+:\d+:/, ":");
  const still = new Set(refused.flatMap(({ standing, errors }) => (standing ? errors.map(message) : [])));
  return refused
    .filter(({ standing }) => !standing)
    .map((edit) => ({ ...edit, errors: edit.errors.filter((error) => !still.has(message(error))) }))
    .filter(({ errors }) => errors.length);
}

function FalseAlarms({ runs, flagged, expected, drifted }) {
  const seen = runs
    ? `It flagged ${number(flagged)} of the latest ${count(runs, "run")} that succeeded (${percent(flagged / runs)}).`
    : "No run that it scored has succeeded yet.";
  const advice = "The rate has drifted. Train it again on recent runs with keystate learn.";
  return html`
    <${Card} title="The predictor's false alarms" aside="About ${percent(expected)} expected">
      <${Notice} tone=${drifted ? "warn" : "info"} title=${seen} lines=${drifted ? [advice] : []} />
    <//>
  `;
}

function Spans({ spans }) {
  const total = (rows) => number(rows.reduce((sum, { count }) => sum + count, 0));
  const [read, others] = [spans.filter(({ skipped }) => !skipped), spans.filter(({ skipped }) => skipped)];
  const row = ({ kind, skipped, count }) => html`
    <tr key="${kind} ${skipped}">
      <th scope="row"><${Id} of=${kind} /></th>
      <td data-name="Spans">${number(count)}</td>
      <td>
        <${Status} of=${skipped ? "skipped" : "done"} label=${skipped ? "skipped" : "read"} />
        ${skipped && html`<small>${capital(skipped)}</small>`}
      </td>
    </tr>
  `;
  return html`
    <${Card} title="OpenTelemetry spans" aside="${total(read)} read, ${total(others)} skipped">
      <${Table} columns=${["kind", "spans", "result"]}>${spans.map(row)}<//>
    <//>
  `;
}

// A scope's predictor comes among its patterns. Its thousands of weights by hash would tell a reader nothing.
const isPredictor = (name) => /\.json(\.gz)?$/i.test(name);
const titleOf = (name) => `${isPredictor(name) ? "Predictor" : "Pattern"} ${name}`;
const readable = (name, text) => (isPredictor(name) ? text.replace(/("tokens"\s*:\s*)\{[^}]*\}/, "$1{…}") : text);

const linesOf = (text) => text.trimEnd().split(/\r?\n/);

function Lines({ lines }) {
  const line = ({ mark, text, kind = "" }) => html`<div class=${kind}><span>${mark}</span><code>${text}</code></div>`;
  return html`<div class="source">${lines.map(line)}</div>`;
}

function Source({ text }) {
  return html`<${Lines} lines=${linesOf(text).map((line, index) => ({ mark: index + 1, text: line }))} />`;
}

function AllChanges({ before, after }) {
  const names = Object.keys({ ...before.patterns, ...after.patterns });
  const textIn = ({ patterns }, name) => readable(name, lookUp(patterns, name) ?? "");
  const texts = [
    [null, before.text, after.text],
    ...names.map((name) => [name, textIn(before, name), textIn(after, name)]),
  ];
  return texts
    .filter(([, old, text]) => old !== text)
    .map(
      ([name, old, text]) => html`
      ${name && html`<h3 class="hint">${titleOf(name)}</h3>`}<${Changes} before=${old} after=${text} />
    `,
    );
}

function Changes({ before, after }) {
  const parts = useMemo(() => diffArrays(linesOf(before), linesOf(after), { timeout: DIFF_WITHIN }), [before, after]);
  if (!parts) return html`<${Empty}>Too much changed to show line by line.<//>`;
  const lines = parts.flatMap(({ value, added, removed }) =>
    value.map((text) => ({
      text,
      mark: added ? "+" : removed ? "−" : "",
      kind: added ? "good" : removed ? "bad" : "",
    })),
  );
  const near = lines.map((_, index) =>
    lines.slice(Math.max(0, index - CONTEXT), index + CONTEXT + 1).some(({ kind }) => kind),
  );
  const kept = lines.flatMap((line, index) => (near[index] ? [line] : near[index - 1] ? [{ mark: "⋯" }] : []));
  return kept.length
    ? html`<${Lines} lines=${kept} />`
    : html`<${Empty}>Only line endings changed.<//>`;
}
