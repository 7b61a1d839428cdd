// The first page: what is wrong now, and then the runs.

import { html } from "../core/html.js";
import { total, useSession } from "../core/session.js";
import { useTitle } from "../parts/layout.js";
import { Problems } from "./problems.js";
import { FILTERS, Runs } from "./runs.js";
import { Welcome } from "./welcome.js";

export function Home({ query }) {
  const { status, waiting, refused } = useSession();
  useTitle("Now");
  if (total(status, "live") + total(status, "ended") + waiting === 0) {
    return html`${refused.length > 0 && html`<${Problems} />`}<${Welcome} />`;
  }
  return html`
    <h1 class="unseen">What is wrong now</h1>
    <${Problems} query=${query} folded=${FILTERS.some((name) => query[name])} />
    <${Runs} query=${query} />
  `;
}
