// A run's records with their reasons, newest first.

import { day, sentence } from "../core/format.js";
import { html, useState } from "../core/html.js";
import { visible } from "../core/json.js";
import { Icon } from "../parts/icon.js";
import { Card } from "../parts/layout.js";
import { lookOf } from "../parts/status.js";
import { TimeOfDay } from "../parts/time.js";
import { Value } from "../parts/value.js";
import { describe, isNotable } from "./wording.js";

const PAGE = 100;

export function Timeline({ title = "Timeline", records, deliveries, deepen }) {
  const [all, setAll] = useState(false);
  const [most, setMost] = useState(PAGE);
  const wanted = all ? records : records.filter(isNotable);
  const shown = wanted.slice(-most).reverse();
  const unloaded = deepen && records[0]?.seq > 1;

  function showEarlier() {
    if (unloaded && wanted.length <= most + PAGE) deepen();
    setMost(most + PAGE);
  }

  const toggle = html`
    <label class="tick"><input type="checkbox" checked=${all} onChange=${() => setAll(!all)} />Show all records</label>
  `;
  return html`
    <${Card} title=${title} aside=${toggle}>
      <ol class="timeline">
        ${shown.map(
          (record, index) => html`
          <${Entry} key=${record.seq} record=${record}
            opensDay=${!index || day(record.time) !== day(shown[index - 1].time)}
            deliveries=${record.kind === "action" ? deliveries.filter(({ action }) => action === record.id) : []} />
        `,
        )}
      </ol>
      ${
        (wanted.length > most || unloaded) &&
        html`
        <footer class="pager"><button onClick=${showEarlier}>Show earlier</button></footer>
      `
      }
    <//>
  `;
}

function Entry({ record, opensDay, deliveries }) {
  const { status, title, reasons, note, value, reviews = [] } = describe(record);
  const { tone, icon } = lookOf(status);
  return html`
    <li>
      ${opensDay && html`<span class="day">${day(record.time)}</span>`}
      <${TimeOfDay} time=${record.time} />
      <span class="dot ${tone}"><${Icon} name=${icon} /></span>
      <div>
        <strong>${visible(title)}</strong>
        ${reasons.map((reason) => html`<p class="muted">${sentence(reason)}</p>`)}
        ${value != null && html`<div><${Value} of=${value} /></div>`}
        ${note && html`<blockquote>${note}</blockquote>`}
        ${reviews.map((review) => html`<blockquote>${visible(review.agent)}: ${review.note}</blockquote>`)}
        ${deliveries.slice(-5).map((delivery) => html`<small>${deliveryText(delivery)}</small>`)}
      </div>
    </li>
  `;
}

function deliveryText({ message, status, channel, detail }) {
  if (status === "unrouted") return "No notification channel matches it, so nobody was notified.";
  return `${message} ${status}${channel ? ` on ${channel}` : ""}${detail ? `: ${detail}` : ""}`;
}
