// A run's steps and model calls, newest first, and what they cost.

import { get, runPath } from "../core/api.js";
import { cost, count, day, number, shortened, spend, words } from "../core/format.js";
import { html, useRef, useState } from "../core/html.js";
import { jsonText, visible } from "../core/json.js";
import { usePoll } from "../core/poll.js";
import { Card, Empty, Freshness, Notice, Pending } from "../parts/layout.js";
import { Status } from "../parts/status.js";
import { Moment, TimeOfDay } from "../parts/time.js";
import { Id, Value } from "../parts/value.js";

const PAGE = 25;
const BRIEF_ERROR = 240;

const callsMade = (counters) => counters.steps + (counters.model_calls ?? 0);

export function Calls({ standing }) {
  return callsMade(standing.counters) > 0 && html`<${CallList} key=${standing.started} standing=${standing} />`;
}

function CallList({ standing: { scope, run, counters } }) {
  // The position that each page up to this one began after.
  const [trail, setTrail] = useState([]);
  const wanted = { order: "newest", limit: PAGE, after: trail.at(-1) };
  const latest = useRef();
  latest.current = callsMade(counters);
  async function load(before) {
    // Only the first page can change, and only with a new call.
    const made = latest.current;
    if (before && (trail.length || before.made === made)) return before;
    return { ...(await get(`${runPath(scope, run)}/calls`, wanted)), made };
  }
  const poll = usePoll(load, [scope, run, wanted], { steady: true });
  const aside = html`
    <${Freshness} poll=${poll} /><span>${count(counters.steps, "step")}</span><span>${spend(counters)}</span>
  `;
  const { calls, next, kept_since } = poll.data ?? {};
  return html`
    <${Card} title="Calls" aside=${aside}>
      ${!calls && html`<${Pending} poll=${poll} />`}
      ${calls?.length === 0 && html`<${Empty}>This run's calls have expired.<//>`}
      ${calls && html`<${CallItems} calls=${calls} />`}
      ${kept_since && !next && html`<p class="hint">Calls before <${Moment} time=${kept_since} /> have expired.</p>`}
      ${
        (next || trail.length > 0) &&
        html`
        <footer class="pager">
          <button disabled=${!trail.length} onClick=${() => setTrail(trail.slice(0, -1))}>Later calls</button>
          <button disabled=${!next || poll.outdated} onClick=${() => setTrail([...trail, next])}>Earlier calls</button>
        </footer>
      `
      }
    <//>
  `;
}

export function CallItems({ calls }) {
  const times = timesMade(calls);
  const item = (call, index) => html`
    <${Call} key=${call.position} call=${call} times=${times.get(identity(call))}
      opensDay=${!index || day(call.time) !== day(calls[index - 1].time)} />
  `;
  return html`<ol class="calls">${calls.map(item)}</ol>`;
}

/** Steps of one agent with the same tool and input are the same call. */
const identity = (call) => ("input" in call ? jsonText([call.agent ?? null, call.name, call.input]) : null);

function timesMade(calls) {
  const times = new Map();
  for (const key of calls.map(identity).filter(Boolean)) times.set(key, (times.get(key) ?? 0) + 1);
  return times;
}

function Call({ call, times, opensDay }) {
  const { type, name, agent, error, tokens } = call;
  const facts = [
    agent && `by ${visible(agent)}`,
    call.duration != null && `${number(call.duration, 3)}s`,
    tokens != null && count(tokens, "token"),
    call.cost != null ? `cost ${cost(call.cost)}` : type === "model" && (tokens > 0 || !error) && "no known price",
  ];
  return html`
    ${opensDay && html`<li class="day">${day(call.time)}</li>`}
    <li class="call ${error ? "bad" : times > 1 ? "warn" : ""}">
      <div class="title">
        <${TimeOfDay} time=${call.time} />
        <strong>${type === "model" && html`<span class="muted">model </span>`}<${Id} of=${name ?? "unnamed"} /></strong>
        ${error && html`<${Status} of="failed" label=${words(error.kind)} plain />`}
        ${times > 1 && html`<${Status} of="retry" label="same call ×${times} on this page" plain />`}
        <p class="meta">${facts.filter(Boolean).map((fact) => html`<span>${fact}</span>`)}</p>
      </div>
      <dl>
        ${"input" in call && html`<dt>Input</dt><dd><${Value} of=${call.input} /></dd>`}
        ${"output" in call && html`<dt>Output</dt><dd><${Value} of=${call.output} /></dd>`}
        ${error?.message && html`<dt>Error</dt><dd><${ErrorText} text=${error.message} /></dd>`}
      </dl>
    </li>
  `;
}

function ErrorText({ text }) {
  if (text.length <= BRIEF_ERROR) return visible(text);
  return html`
    <details>
      <summary>${visible(shortened(text, BRIEF_ERROR))}</summary>
      <pre tabindex="0">${text.split("\n").map(visible).join("\n")}</pre>
    </details>
  `;
}

/** For the top of the page: why the run is stuck, the call that failed before a takeover, and the spend. */
export function CallTrouble({ standing, takeover }) {
  const snapshot = takeover?.snapshot;
  const stuck = standing.stuck_reason ?? snapshot?.stuck_reason;
  const said = stuck && takeover?.reason.includes(stuck);
  const calls = snapshot?.calls ?? [];
  const failed = calls.findLast((call) => call.error);
  const failures = calls.filter(({ name, error }) => error && name === failed.name).length;
  const spent = spend(standing.counters);
  const risk = standing.prediction?.likely_to_fail && standing.prediction.reason;
  return html`
    ${stuck && !said && html`<${Notice} tone="warn" title="The run is stuck" lines=${[visible(stuck)]} />`}
    ${
      risk &&
      !takeover?.reason.includes(risk) &&
      html`<${Notice} tone="warn" title="The run is likely to fail" lines=${[visible(risk)]} />`
    }
    ${
      failed &&
      html`
      <${Notice} tone="bad" lines=${[visible(failed.error)]}
        title="${visible(failed.name ?? "A model")} failed in ${failures} of the last ${count(calls.length, "call")}">
        ${failed.input && html`<p><code class="value">${visible(failed.input)}</code></p>`}
      <//>
    `
    }
    ${spent && html`<p><strong>Spend:</strong> ${spent}</p>`}
  `;
}
