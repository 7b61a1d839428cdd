// The runs below this one, as a tree.

import { html } from "../core/html.js";
import { runLink } from "../core/routes.js";
import { Card } from "../parts/layout.js";
import { RunStatus, Status } from "../parts/status.js";
import { Id } from "../parts/value.js";

export function Children({ standing: { children, more_children } }) {
  if (!children.length) return null;
  return html`
    <${Card} title="Child runs" aside=${more_children && html`<span>Not all are shown</span>`}>
      <div class="body"><${Tree} runs=${children} /></div>
    <//>
  `;
}

function Tree({ runs }) {
  return html`
    <ul class="tree">
      ${runs.map(
        (run) => html`
        <li key=${runLink(run.scope, run.run)}>
          <div>
            <a href=${runLink(run.scope, run.run)}><${Id} of=${run.run} /></a>
            <span class="muted">${run.scope}${run.attempt > 1 && `, attempt ${run.attempt}`}</span>
            <${RunStatus} run=${run} plain />
            ${!run.outcome && run.risk !== "low" && html`<${Status} of=${run.risk} label="${run.risk} risk" plain />`}
          </div>
          ${run.children.length > 0 && html`<${Tree} runs=${run.children} />`}
        </li>
      `,
      )}
    </ul>
  `;
}
