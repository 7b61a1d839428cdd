// What is around every page: the way to the others, and word of keystate's own trouble.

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
  if (data.status.blind) return html`<${Status} of="degraded" label="Blind" />`;
  return html`<${Status} of="live" label="Connected" plain />`;
}

/** It lies over the foot of the window, so that its coming and going moves nothing. */
export function Alarms({ overview }) {
  const alarm = overview.data && alarmOf(overview);
  return html`<div class="alarms" role="alert">${alarm && html`<${Notice} ...${alarm} />`}</div>`;
}

function alarmOf({ data: { status, heardAt }, error }) {
  if (error) {
    const lines = [`${error.message}. This page is as it was at ${timeOfDay(heardAt)}, and keeps trying.`];
    return { tone: "bad", title: error.rateLimited ? "Too many requests" : "The connection is lost", lines };
  }
  if (!status.ready) return { tone: "bad", title: "keystate cannot take events", lines: [status.problem] };
  if (!status.blind) return null;
  const until = status.blind_until ? `until ${timeOfDay(status.blind_until)}` : "until it has recovered";
  const lines = [
    `It could not receive or act for a while. Timers and policies wait ${until}, so a quiet run may not be well.`,
  ];
  return { tone: "warn", title: "keystate is blind", lines };
}
