// What a server with no runs shows: how to send the first event.

import { html } from "../core/html.js";
import { useSession } from "../core/session.js";
import { Card } from "../parts/layout.js";

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

export function Welcome() {
  const { me, scopes } = useSession();
  const scope = scopes.find(({ deleted }) => !deleted)?.scope;
  return html`
    <div class="narrow stack">
      <h1>No runs yet</h1>
      <p class="muted">keystate is ready. This page updates when the first event arrives.</p>
      ${scope ? html`<${FirstEvent} scope=${scope} signIn=${me.sign_in} />` : html`<${FirstRules} />`}
      <p class="muted">
        To see agents retried, downgraded and taken over, run <code>keystate demo</code>. If you sent an event and${" "}
        nothing appears, check the <a href="#/rejected">rejected events</a>.
      </p>
    </div>
  `;
}

function FirstEvent({ scope, signIn }) {
  const base = new URL(".", location.href).href;
  const command = [
    `curl ${quoted(`${base}v1/events`)}`,
    signIn && '-H "Authorization: Bearer $KEYSTATE_TOKEN"',
    `-d ${quoted(JSON.stringify({ scope, run: "first", type: "start" }))}`,
  ];
  const program = [
    "from keystate import Client",
    "",
    `client = Client(${JSON.stringify(base.slice(0, -1))})`,
    `with client.start(${JSON.stringify(scope)}) as run:`,
    '    run.step("hello")',
  ];
  return html`
    <${Card} title="Send the first event">
      <div class="body">
        <p>From a terminal${signIn && ", with an agent's token in KEYSTATE_TOKEN"}:</p>
        <pre>${command.filter(Boolean).join(" \\\n  ")}</pre>
        <p>Or from Python:</p>
        <pre>${program.join("\n")}</pre>
        <p>
          Then report the key states that <a href="#/rules">the rules</a> name,
          with <code>run.report(state, value)</code>.
        </p>
      </div>
    <//>
  `;
}

function FirstRules() {
  return html`
    <${Card} title="First, write a scope">
      <div class="body">
        <p>Every event belongs to a scope, and no scope is loaded yet. This command writes an example:</p>
        <pre>keystate init</pre>
        <p>
          Put it in the folder given to <code>--rules</code>, or send it to a cluster
          with <code>keystate rules push</code>.
        </p>
      </div>
    <//>
  `;
}
