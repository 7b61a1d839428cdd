// What agents and people wrote: ids, values and links.

import { shortened } from "../core/format.js";
import { html } from "../core/html.js";
import { isObject, jsonText, plainText, visible } from "../core/json.js";
import { Icon } from "./icon.js";

const BRIEF = 80;

export const Id = ({ of }) => html`<bdi>${visible(of)}</bdi>`;

/** A long value opens on request. */
export function Value({ of }) {
  const text = jsonText(of);
  if (text.length <= BRIEF) return html`<code class="value">${text}</code>`;
  return html`
    <details>
      <summary><code class="value">${shortened(text, BRIEF)}</code></summary>
      <pre tabindex="0">${jsonText(of, 2)}</pre>
    </details>
  `;
}

/** All of a value, with nothing folded away. */
export function Exact({ of }) {
  if (!isObject(of) || !Object.keys(of).length) return html`<code class="value whole">${jsonText(of, 2)}</code>`;
  const rows = Object.entries(of).map(([name, value]) => [
    visible(name),
    html`<code class="value whole">${jsonText(value, 2)}</code>`,
  ]);
  return html`<${Facts} rows=${rows} />`;
}

/** Pairs of a name and what to show. Those with nothing to show are left out. */
export function Facts({ rows }) {
  const known = rows.filter(([, shown]) => shown || shown === 0);
  return html`<dl class="facts">${known.map(([name, shown]) => html`<dt>${name}</dt><dd>${shown}</dd>`)}</dl>`;
}

export const labelText = (name, value) => `${visible(name)}=${plainText(value)}`;

/** Only a web address becomes a link: `javascript:` in a scope file stays text. */
export function Runbook({ url }) {
  if (!url) return null;
  if (!/^https?:\/\//i.test(url)) return html`<span>Runbook: ${url}</span>`;
  return html`
    <a class="runbook" href=${url} target="_blank" rel="noopener noreferrer">Runbook<${Icon} name="out" /></a>
  `;
}
