// The pages that come before the console.

import { html, useEffect, useState } from "../core/html.js";
import { Notice } from "../parts/layout.js";

const RETRY_EVERY = 3000;

function Frame({ children }) {
  return html`
    <main class="door">
      <h1 class="brand"><img src="console/images/logo.svg" alt="" width="32" height="32" />keystate</h1>
      ${children}
    </main>
  `;
}

export function SignIn({ problem, signIn }) {
  const [text, setText] = useState("");
  useEffect(() => {
    document.title = "Sign in · keystate";
  }, []);

  function submit(event) {
    event.preventDefault();
    signIn(text.trim());
  }

  return html`
    <${Frame}>
      <form class="card body" onSubmit=${submit}>
        <label>
          Token
          <input type="password" required autofocus autocomplete="current-password" pattern="\\s*[!-~]+\\s*"
            title="A token has no spaces or accents" value=${text} onInput=${(event) => setText(event.target.value)} />
        </label>
        <button class="primary">Sign in</button>
        <div role="alert">${problem && html`<${Notice} tone="bad" title="Not signed in" lines=${[problem]} />`}</div>
        <p class="muted">
          An administrator creates tokens with <code>keystate token create</code>.
          Yours is kept until this tab closes.
        </p>
      </form>
    <//>
  `;
}

export function Unreachable({ problem, retry }) {
  useEffect(() => {
    const timer = setInterval(retry, RETRY_EVERY);
    return () => clearInterval(timer);
  }, []);
  const lines = [`${problem}. This page keeps trying.`];
  return html`<${Frame}><${Notice} tone="bad" title="No connection" lines=${lines} /><//>`;
}
