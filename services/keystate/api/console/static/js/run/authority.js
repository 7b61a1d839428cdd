// The effects that handoffs have allowed each agent to plan, with their limits.

import { html } from "../core/html.js";
import { jsonText, visible } from "../core/json.js";
import { Card } from "../parts/layout.js";
import { Facts } from "../parts/value.js";

/** `refund (amount up to 100), notify (no limit)` */
export function authorityText(grant) {
  const effects = Object.entries(grant).map(([name, limits]) => {
    const bounds = Object.entries(limits ?? {}).map(([field, most]) => `${field} up to ${jsonText(most)}`);
    return `${name} (${bounds.join(", ") || "no limit"})`;
  });
  return visible(effects.join(", ") || "no effects");
}

export function Authority({ standing: { authority } }) {
  const rows = Object.entries(authority).map(([agent, grant]) => [visible(agent), authorityText(grant)]);
  if (!rows.length) return null;
  return html`
    <${Card} title="Authority" aside="The effects that handoffs allow each agent to plan">
      <div class="body"><${Facts} rows=${rows} /></div>
    <//>
  `;
}
