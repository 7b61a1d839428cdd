// The circuit breakers, and the recent calls of each tool, model, agent and edge.

import { get, post, scopePath } from "../core/api.js";
import { capital, count, duration, NONE, number, percent, runCost, words } from "../core/format.js";
import { html, useState } from "../core/html.js";
import { visible } from "../core/json.js";
import { usePoll } from "../core/poll.js";
import { useSession } from "../core/session.js";
import { personName } from "../core/storage.js";
import { Confirm } from "../parts/decision.js";
import { Choice, ScopeChoice } from "../parts/filters.js";
import { Card, Empty, Freshness, Notice, Pending, Table, useTitle } from "../parts/layout.js";
import { Status } from "../parts/status.js";
import { Relative } from "../parts/time.js";
import { Id } from "../parts/value.js";

const KINDS = { step: "tool", model: "model", agent: "agent", edge: "edge" };
const LOOKS = { closed: "healthy", open: "critical", half_open: "retry" };
const WINDOWS = [
  ["1m", "Last minute"],
  ["", "Last 5 minutes"],
  ["15m", "Last 15 minutes"],
  ["1h", "Last hour"],
];
const DURATIONS = ["15m", "1h", "4h", "1d"];

export function Traffic({ query }) {
  const { scope, window } = query;
  const breakers = usePoll(() => get("v1/breakers", { scope }), [scope]);
  const traffic = usePoll(() => get("v1/traffic", { scope, window }), [scope, window]);
  useTitle("Traffic");
  return html`
    <header class="heading">
      <h1>Traffic</h1>
      <div class="choices">
        <${ScopeChoice} query=${query} /><${Choice} name="window" label="Window" options=${WINDOWS} query=${query} />
      </div>
    </header>
    <div class="stack">
      <${Breakers} poll=${breakers} />
      ${traffic.data ? html`<${Calls} poll=${traffic} />` : html`<${Pending} poll=${traffic} />`}
    </div>
  `;
}

function Breakers({ poll }) {
  const { me } = useSession();
  const [asked, setAsked] = useState(null);
  const [outcome, setOutcome] = useState(null);
  const { breakers } = poll.data ?? {};

  async function send({ scope, name }, fields) {
    const agent = me.sign_in ? undefined : personName.get()?.trim() || undefined;
    try {
      const { status } = await post(`${scopePath(scope)}/breakers/${encodeURIComponent(name)}`, { ...fields, agent });
      await poll.refresh();
      setOutcome({ tone: "good", title: `${name} was ${status === "closed" ? "closed" : "opened"}` });
    } catch (error) {
      const title = error.unanswered ? "No answer: it may or may not have been carried out" : "The request was refused";
      setOutcome({ tone: error.unanswered ? "warn" : "bad", title, lines: [error.message] });
    }
  }

  // By name, so that a breaker that opens does not move another one's button under the pointer.
  const rows = breakers?.toSorted((a, b) => a.scope.localeCompare(b.scope) || a.name.localeCompare(b.name));
  const mayControl = me.can.includes("control");
  return html`
    <${Card} title="Circuit breakers" aside=${html`<${Freshness} poll=${poll} />`}>
      ${!rows && html`<${Pending} poll=${poll} />`}
      ${rows?.length === 0 && html`<${Empty}>There are none. Declare them under <code>breakers</code> in a scope file.<//>`}
      ${
        rows?.length > 0 &&
        html`
        <${Table} columns=${["breaker", "status", "why", ...(mayControl ? ["action"] : [])]} kind="breakers">
          ${rows.map(
            (each) =>
              html`<${Breaker} key="${each.scope}/${each.name}" breaker=${each} ask=${mayControl && setAsked} />`,
          )}
        <//>
      `
      }
      <div role="status">${outcome && html`<div class="body"><${Notice} ...${outcome} /></div>`}</div>
      ${asked && html`<${Command} breaker=${asked} send=${send} onClose=${() => setAsked(null)} />`}
    <//>
  `;
}

function Breaker({ breaker, ask }) {
  const { scope, name, status, kind, target, owner, since, reason, probe_at, calls, failures, opens } = breaker;
  const closed = status === "closed";
  const sentence = reason && `${closed ? "Closed: " : ""}${visible(reason).replace(/\.?$/, ".")}`;
  return html`
    <tr>
      <th scope="row">
        <${Id} of=${name} />
        <small class="muted">${KINDS[kind]} <${Id} of=${target} /> in <${Id} of=${scope} />${owner && `, owner ${owner}`}</small>
      </th>
      <td>
        <${Status} of=${LOOKS[status]} label=${words(status)} />
        ${since && html`<small class="muted">${closed ? "closed" : "opened"} <${Relative} time=${since} /></small>`}
      </td>
      <td class="wide">
        ${!closed && html`<p>${sentence}</p>`}
        ${probe_at && html`<p class="muted">Retries are on hold. It will allow test calls <${Relative} time=${probe_at} />.</p>`}
        ${status === "half_open" && html`<p class="muted">Probing: ${failures} of ${count(calls, "call")} failed so far.</p>`}
        ${
          closed &&
          html`
          <p>
            ${number(failures)} of ${count(calls, "call")} failed in the last ${opens.window}.
            ${" "}It opens when ${percent(opens.failure_rate, 1)} of at least ${count(opens.min_calls, "call")} fail.
          </p>
          ${sentence && html`<p class="muted">${sentence}</p>`}
        `
        }
      </td>
      ${
        ask &&
        html`<td><button aria-label="${closed ? "Open" : "Close"} ${name}" onClick=${() => ask(breaker)}>
          ${closed ? "Open" : "Close"}
        </button></td>`
      }
    </tr>
  `;
}

/** It keeps the breaker as it was when the button was pressed, so that its question never changes. */
function Command({ breaker, send, onClose }) {
  const [note, setNote] = useState("");
  const [length, setLength] = useState("1h");
  const command = breaker.status === "closed" ? "open" : "close";
  const confirm = () => send(breaker, { command, duration: length, note: note.trim() || undefined });
  const effect =
    command === "open"
      ? "Runs that fail at this breaker's target are not retried while it is open. Its owner is paged."
      : "The retries that were on hold are sent gradually. The breaker opens again if calls keep failing.";
  return html`
    <${Confirm} title="${capital(command)} the breaker ${breaker.name}?" label="${capital(command)} the breaker"
      kind="primary" onConfirm=${confirm} onClose=${onClose}>
      <p>${effect}</p>
      ${
        command === "open" &&
        html`
        <label>
          Keep it open for
          <select value=${length} onChange=${(event) => setLength(event.target.value)}>
            ${DURATIONS.map((each) => html`<option key=${each}>${each}</option>`)}
          </select>
        </label>
      `
      }
      <label>
        Note
        <textarea rows="2" maxlength="1000" value=${note} onInput=${(event) => setNote(event.target.value)} />
      </label>
    <//>
  `;
}

function Calls({ poll }) {
  const { traffic, truncated, since, until } = poll.data;
  const covered = `These figures cover only the last ${duration(Date.parse(until) - Date.parse(since))}.`;
  return html`
    ${truncated && html`<${Notice} tone="info" title="There are too many calls to read them all" lines=${[covered]} />`}
    ${Object.entries(KINDS).map(([kind, noun]) => {
      const rows = traffic.filter((row) => row.kind === kind);
      const columns = [noun, "calls", "per minute", kind === "edge" ? "refused" : "failed"];
      return html`
        <${Card} key=${kind} title="${capital(noun)}s" aside=${html`<${Freshness} poll=${poll} />`}>
          ${
            rows.length
              ? html`
              <${Table} kind="traffic ${poll.outdated ? "outdated" : ""}"
                columns=${kind === "edge" ? columns : [...columns, "median time", "p95 time", "spend"]}>
                ${rows.map((row) => html`<${Row} key="${row.scope}/${row.name}" row=${row} />`)}
              <//>
            `
              : html`<${Empty}>No ${kind === "edge" ? "handoffs" : "calls"} in this period.<//>`
          }
        <//>
      `;
    })}
  `;
}

function Row({ row }) {
  const { kind, scope, name, calls, failures, per_second, failure_rate, latency_p50, latency_p95, tokens } = row;
  const share = percent(failure_rate, 1);
  return html`
    <tr>
      <th scope="row">
        ${name === null ? "All others" : html`<${Id} of=${name || "(unnamed)"} />`}
        ${scope && html`<small class="muted"><${Id} of=${scope} /></small>`}
      </th>
      <td data-name="Calls">${number(calls)}</td>
      <td data-name="Per minute">${number(per_second * 60, 1)}</td>
      <td data-name=${kind === "edge" ? "Refused" : "Failed"}>
        ${failures ? html`<${Status} of=${failure_rate < 0.5 ? "degraded" : "failed"} label=${share} plain />` : share}
      </td>
      ${
        kind !== "edge" &&
        html`
        <td data-name="Median">${latency(latency_p50)}</td>
        <td data-name="p95">${latency(latency_p95)}</td>
        <td data-name="Spend">
          ${runCost(row) ?? NONE}${tokens > 0 && html`<small class="muted">${count(tokens, "token")}</small>`}
        </td>
      `
      }
    </tr>
  `;
}

function latency(seconds) {
  if (seconds === null) return NONE;
  return seconds < 1 ? `${number(seconds * 1000, 0)} ms` : `${number(seconds, 1)} s`;
}
