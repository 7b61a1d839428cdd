// What waits for a person, oldest first. No filter applies to it, so none can hide it.

import { get } from "../core/api.js";
import { sentence } from "../core/format.js";
import { html } from "../core/html.js";
import { usePoll } from "../core/poll.js";
import { effectLink, runLink } from "../core/routes.js";
import { Icon } from "../parts/icon.js";
import { Card, Count, Freshness, Pager, paging, Pending } from "../parts/layout.js";
import { lookOf, Status } from "../parts/status.js";
import { Age } from "../parts/time.js";
import { Id } from "../parts/value.js";

const KINDS = {
  paused: { status: "paused", label: "Paused", verb: "Take over" },
  quarantined: { status: "quarantined", label: "Quarantined", verb: "Look" },
  approval: { status: "planned", label: "Approval", verb: "Review" },
  effect: { status: "unknown", label: "Unsettled", verb: "Settle" },
};

export function Needs({ query }) {
  const page = paging(query.needs, 10);
  const poll = usePoll(() => get("v1/needs", page), [page], { steady: true });
  const { needs, total } = poll.data ?? {};
  const title = html`Needs a person<${Count} of=${total} />`;
  return html`
    <${Card} title=${title} aside=${html`<${Freshness} poll=${poll} />${total > 1 && "Oldest first"}`}>
      ${!needs && html`<${Pending} poll=${poll} />`}
      ${total === 0 && html`<p class="empty calm"><${Icon} name="check" />Nothing needs a person now.</p>`}
      <ul class="needs">${needs?.map((need) => html`<${Need} key=${linkOf(need)} need=${need} />`)}</ul>
      ${total > 0 && html`<${Pager} ...${page} total=${total} name="needs" />`}
    <//>
  `;
}

function linkOf({ scope, run, effect }) {
  return effect == null ? runLink(scope, run) : effectLink(scope, run, effect);
}

function Need({ need }) {
  const { status, label, verb } = KINDS[need.kind] ?? { status: need.status, label: need.kind, verb: "Look" };
  return html`
    <li>
      <a class="need ${lookOf(status).tone}" href=${linkOf(need)}>
        <span class="kind"><${Status} of=${status} label=${label} /></span>
        <span class="what">
          <strong><${Id} of=${need.run} /></strong>
          ${need.effect != null && html` <span>${need.name} <${Id} of=${need.effect} /></span>`}
          <span class="reason">${sentence(need.reason ?? "")}</span>
          <span class="meta">
            <span>${need.scope}</span>
            <span>${need.owner ? `owner ${need.owner}` : "no owner"}</span>
            ${need.causes.length > 0 && html`<span class="causes">caused by ${need.causes.join(", ")}</span>`}
            ${need.claimed_by && html`<${Status} of="claimed" label="claimed by ${need.claimed_by}" plain />`}
          </span>
        </span>
        <span class="age"><${Age} time=${need.since} /><small> waiting</small></span>
        <span class="button go">${need.claimed_by ? "Open" : verb}<${Icon} name="next" /></span>
      </a>
    </li>
  `;
}
