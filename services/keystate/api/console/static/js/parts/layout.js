// The frames that pages are made of.

import { capital, number } from "../core/format.js";
import { html, useEffect, useId } from "../core/html.js";
import { linkWith } from "../core/routes.js";
import { useSession } from "../core/session.js";
import { Icon } from "./icon.js";

const TONE_ICONS = { good: "check", warn: "warning", bad: "stop", info: "question" };

/** The tab's title starts with how much waits for a person, so it can be seen from another tab. */
export function useTitle(title) {
  const { waiting } = useSession();
  useEffect(() => {
    document.title = `${waiting ? `(${waiting}) ` : ""}${title} · keystate`;
  }, [title, waiting]);
}

export function Card({ title, aside, kind = "", children }) {
  const id = useId();
  return html`
    <section class="card ${kind}" aria-labelledby=${id}>
      <header><h2 id=${id}>${title}</h2>${aside && html`<div class="aside">${aside}</div>`}</header>
      ${children}
    </section>
  `;
}

export function Notice({ tone, title, lines = [], children }) {
  return html`
    <div class="notice ${tone}">
      <${Icon} name=${TONE_ICONS[tone]} />
      <div><strong>${title}</strong>${lines.map((line) => html`<p>${line}</p>`)}${children}</div>
    </div>
  `;
}

export function Count({ of, meaning }) {
  if (!of) return null;
  return html`<span class="count" title=${meaning}>${number(of)}<span class="unseen"> ${meaning}</span></span>`;
}

export const Empty = ({ children }) => html`<p class="empty">${children}</p>`;

/** Stands in for a poll's data until there is some. */
export function Pending({ poll }) {
  if (!poll.error) return html`<p class="empty loading">Loading…</p>`;
  const title = poll.error.status === 404 ? "Not found" : "This could not be loaded";
  return html`<div role="alert"><${Notice} tone="warn" title=${title} lines=${[poll.error.message]} /></div>`;
}

/** Says when what is shown is not the latest. */
export function Freshness({ poll }) {
  if (poll.error && poll.data) {
    return html`<span class="status warn" title=${poll.error.message}><${Icon} name="warning" />Not updating</span>`;
  }
  return poll.held && html`<button class="link" onClick=${poll.refresh}>Show changes</button>`;
}

/** `columns` are names; a cell's `data-name` repeats its column's for phones, where rows are stacked. */
export function Table({ columns, kind = "", children }) {
  return html`
    <table class=${kind}>
      <thead><tr>${columns.map((name) => html`<th scope="col">${capital(name)}</th>`)}</tr></thead>
      <tbody>${children}</tbody>
    </table>
  `;
}

/** The `limit` and `offset` of the page that a query's value names. */
export function paging(page, limit) {
  return { limit, offset: (/^[1-9]\d{0,8}$/.test(page) ? page - 1 : 0) * limit };
}

export function Pager({ limit, offset, total, name = "page" }) {
  if (total <= limit && !offset) return null;
  const [page, last] = [offset / limit + 1, Math.max(1, Math.ceil(total / limit))];
  const range = offset < total ? `${number(offset + 1)}–${number(Math.min(total, offset + limit))}` : "None";
  const toTop = (event) => event.currentTarget.closest("section").scrollIntoView();
  const to = (next, label, possible) =>
    possible
      ? html`<a class="button" href=${linkWith({ [name]: next > 1 ? next : null })} onClick=${toTop}>${label}</a>`
      : html`<button disabled>${label}</button>`;
  return html`
    <footer class="pager">
      <span>${range} of ${number(total)}</span>
      ${to(Math.min(page - 1, last), "Previous", page > 1)}${to(page + 1, "Next", page < last)}
    </footer>
  `;
}
