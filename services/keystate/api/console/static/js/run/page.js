// One run: why it is where it is, what a person can do, and then all the evidence.

import { Challenges } from "../challenges/list.js";
import { html } from "../core/html.js";
import { lastList } from "../core/place.js";
import { link } from "../core/routes.js";
import { RejectedOfRun } from "../pages/rejected.js";
import { Freshness, Pending, useTitle } from "../parts/layout.js";
import { Risk, RunStatus } from "../parts/status.js";
import { Id } from "../parts/value.js";
import { Authority } from "./authority.js";
import { Calls } from "./calls.js";
import { ScoreChart } from "./chart.js";
import { Children } from "./children.js";
import { Controls } from "./controls.js";
import { Commitments, Details, Effects } from "./details.js";
import { Graph } from "./graph.js";
import { useRun } from "./history.js";
import { Policies } from "./policies.js";
import { Situation } from "./situation.js";
import { States } from "./states.js";
import { Timeline } from "./timeline.js";

export function RunPage({ scope, run }) {
  const poll = useRun(scope, run);
  const { standing, records, deliveries } = poll.data ?? {};
  useTitle(run);
  return html`
    <header class="heading">
      <p class="crumbs"><a href=${lastList.address}>Runs</a><a href=${link([], { scope, show: "all" })}>${scope}</a></p>
      <h1><${Id} of=${run} /></h1>
      <div class="badges">
        ${standing && html`<${RunStatus} run=${standing} /><${Risk} run=${standing} /><${Freshness} poll=${poll} />`}
      </div>
    </header>
    ${!standing && html`<${Pending} poll=${poll} />`}
    ${!standing && poll.error?.status === 404 && html`<${RejectedOfRun} scope=${scope} run=${run} />`}
    ${
      standing &&
      html`
      <div class="split overview">
        <${Situation} standing=${standing} records=${records} />
        <div class="stack side">
          <${Controls} standing=${standing} records=${records} refresh=${poll.refresh} />
          <${Details} standing=${standing} />
        </div>
        ${
          Object.keys({ ...standing.states, ...standing.stages }).length > 0 &&
          html`<div class="stack"><${Graph} standing=${standing} /><${ScoreChart} records=${records} /></div>`
        }
      </div>
      <${Challenges} standing=${standing} />
      <${Children} standing=${standing} />
      <${RejectedOfRun} scope=${scope} run=${run} />
      <${Calls} standing=${standing} />
      <${States} standing=${standing} />
      <${Policies} standing=${standing} />
      <${Effects} standing=${standing} />
      <${Authority} standing=${standing} />
      <${Commitments} standing=${standing} />
      <${Timeline} records=${records} deliveries=${deliveries} deepen=${poll.deepen} />
    `
    }
  `;
}
