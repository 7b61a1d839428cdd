// The first page: what needs a person, and then the runs.

import { html } from "../core/html.js";
import { total, useSession } from "../core/session.js";
import { useTitle } from "../parts/layout.js";
import { Needs } from "./needs.js";
import { Runs } from "./runs.js";
import { Welcome } from "./welcome.js";

export function Home({ query }) {
  const { status, waiting } = useSession();
  useTitle("Now");
  if (total(status, "live") + total(status, "ended") + waiting === 0) return html`<${Welcome} />`;
  return html`
    <h1 class="unseen">Now</h1>
    <${Needs} query=${query} />
    <${Runs} query=${query} />
  `;
}
