// The console: signs in, and shows the page that the address names.

import { ChallengePage } from "./challenges/page.js";
import { html, render, useErrorBoundary, useLayoutEffect, useRef } from "./core/html.js";
import { restorePlace } from "./core/place.js";
import { useRoute } from "./core/routes.js";
import { Session, useOverview, useSignIn } from "./core/session.js";
import { EffectList } from "./effects/list.js";
import { EffectPage } from "./effects/page.js";
import { Home } from "./home/page.js";
import { IncidentPage } from "./incident/page.js";
import { Objectives } from "./pages/objectives.js";
import { Rejected } from "./pages/rejected.js";
import { RulesList } from "./pages/rules.js";
import { ScopePage } from "./pages/scope.js";
import { SignIn, Unreachable } from "./pages/sign-in.js";
import { Traffic } from "./pages/traffic.js";
import { Notice, Pending } from "./parts/layout.js";
import { Alarms, TopBar } from "./parts/shell.js";
import { RunPage } from "./run/page.js";

function pageAt({ path: [section, ...ids], query }) {
  const [scope, ...rest] = ids;
  if (!section || (section === "runs" && !rest.length)) return html`<${Home} query=${{ scope, ...query }} />`;
  // A chat program may have decoded the slashes of an id, so the last id takes all that is left.
  if (section === "runs") return html`<${RunPage} scope=${scope} run=${rest.join("/")} />`;
  if (section === "incidents") return html`<${IncidentPage} id=${ids[0]} query=${query} />`;
  if (section === "approvals" && rest.length > 1) {
    return html`<${EffectPage} scope=${scope} run=${rest[0]} effect=${rest.slice(1).join("/")} />`;
  }
  if (section === "approvals") return html`<${EffectList} query=${query} />`;
  if (section === "challenges" && rest.length > 2) {
    return html`<${ChallengePage} scope=${scope} run=${rest[0]} edge=${rest[1]} claim=${rest.slice(2).join("/")} />`;
  }
  if (section === "traffic") return html`<${Traffic} query=${query} />`;
  if (section === "objectives") return html`<${Objectives} query=${query} />`;
  if (section === "rules") return scope ? html`<${ScopePage} scope=${scope} query=${query} />` : html`<${RulesList} />`;
  if (section === "rejected") return html`<${Rejected} query=${query} />`;
  return html`<h1>There is no such page</h1><p><a href="#/">Go to the home page</a></p>`;
}

function Page({ route }) {
  const [error] = useErrorBoundary((error) => console.error(error));
  if (!error) return pageAt(route);
  const lines = [String(error), "Reload the page to continue."];
  return html`<${Notice} tone="bad" title="The console has a bug" lines=${lines} />`;
}

function Console({ me }) {
  const route = useRoute();
  const overview = useOverview();
  const main = useRef();
  const place = JSON.stringify(route.path);
  const first = useRef(place);

  // As after a real page load, the keyboard and a screen reader start again from the top.
  useLayoutEffect(() => {
    if (first.current === place) return;
    first.current = null;
    main.current.focus({ preventScroll: true });
    restorePlace();
  }, [place]);

  return html`
    <${Session.Provider} value=${{ me, ...overview.data }}>
      <button class="skip" onClick=${() => main.current.focus()}>Skip to the content</button>
      <${TopBar} section=${["incidents", "challenges"].includes(route.path[0]) ? "runs" : route.path[0]} overview=${overview} />
      <main ref=${main} tabindex="-1">
        ${overview.data ? html`<${Page} key=${place} route=${route} />` : html`<${Pending} poll=${overview} />`}
      </main>
      <${Alarms} overview=${overview} />
    <//>
  `;
}

function App() {
  const { me, problem, signIn, retry } = useSignIn();
  if (me === undefined) return problem && html`<${Unreachable} problem=${problem} retry=${retry} />`;
  if (me?.can.includes("read")) return html`<${Console} me=${me} />`;
  const unfit = me && `A token of the role ${me.role} cannot read the console. Use a viewer, operator, approver or admin token.`;
  return html`<${SignIn} problem=${problem ?? unfit} signIn=${signIn} />`;
}

render(html`<${App} />`, document.getElementById("console"));
