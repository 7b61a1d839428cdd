// What surrounds every page: the navigation, and warnings about keystate's own health.

import { timeOfDay } from "../core/format.js";
import { html } from "../core/html.js";
import { signOut, total, useSession } from "../core/session.js";
import { switchTheme, useTheme } from "../core/theme.js";
import { Icon } from "./icon.js";
import { Count, Notice } from "./layout.js";
import { Status } from "./status.js";

export function TopBar({ section = "runs", overview }) {
  const { me, status, waiting, refused } = useSession();
  const other = useTheme() === "dark" ? "light" : "dark";
  const tab = (name, href, label, amount, meaning) => html`
    <a href=${href} aria-current=${name === (section || "runs") ? "page" : null}>
      ${label}<${Count} of=${amount} meaning=${meaning} />
    </a>
  `;
  return html`
    <header class="top">
      <a class="brand" href="#/"><img src="console/images/logo.svg" alt="" width="24" height="24" />keystate</a>
      <nav aria-label="Pages">
        ${tab("runs", "#/", "Now", waiting, "waiting for a person")}
        ${tab("approvals", "#/approvals", "Approvals", status && total(status, "approvals"), "to decide")}
        ${tab("traffic", "#/traffic", "Traffic")}
        ${tab("objectives", "#/objectives", "Objectives")}
        ${tab("rules", "#/rules", "Rules", refused?.length, "refused")}
        ${tab("rejected", "#/rejected", "Rejected")}
      </nav>
      <div class="tools">
        <${Connection} overview=${overview} />
        ${me.sign_in && html`<span class="who">${me.name} <span class="muted">${me.role}</span></span>`}
        ${me.sign_in && html`<button class="link" onClick=${signOut}>Sign out</button>`}
        <button class="bare" aria-label="Switch to the ${other} theme" title="Switch to the ${other} theme"
          onClick=${switchTheme}><${Icon} name="contrast" /></button>
      </div>
    </header>
  `;
}

function Connection({ overview: { data, error } }) {
  if (error) return html`<${Status} of="failed" label=${error.rateLimited ? "Rate limited" : "Offline"} />`;
  if (!data) return null;
  if (!data.status.ready) return html`<${Status} of="critical" label="Not ready" />`;
  if (data.status.blind) return html`<${Status} of="degraded" label="Policies on hold" />`;
  return html`<${Status} of="live" label="Connected" plain />`;
}

/** It overlays the bottom of the window, so that nothing moves when it appears. */
export function Alarms({ overview }) {
  const alarm = overview.data && alarmOf(overview);
  return html`<div class="alarms" role="alert">${alarm && html`<${Notice} ...${alarm} />`}</div>`;
}

function alarmOf({ data: { status, updatedAt }, error }) {
  if (error) {
    const lines = [`${error.message}. This page shows data from ${timeOfDay(updatedAt)}, and keeps trying to update.`];
    return { tone: "bad", title: error.rateLimited ? "Too many requests" : "The connection is lost", lines };
  }
  if (!status.ready) return { tone: "bad", title: "keystate cannot accept events", lines: [status.problem] };
  if (!status.blind) return null;
  const until = status.blind_until ? `until ${timeOfDay(status.blind_until)}` : "until it has recovered";
  const lines = [
    `It could not receive events or send actions for a while. Timers and policies are on hold ${until}.`,
    "Until then, a run that has stopped reporting may still look healthy.",
  ];
  return { tone: "warn", title: "keystate was interrupted", lines };
}
