// Fields that narrow a list. Each keeps its value in the address.

import { html, useEffect, useRef } from "../core/html.js";
import { setFilter } from "../core/routes.js";
import { useSession } from "../core/session.js";

const TYPING_PAUSE = 250;

/** `options` are pairs of a value and its words. */
export function Choice({ name, label, options, query }) {
  const choose = (event) => setFilter({ [name]: event.target.value });
  return html`
    <select aria-label=${label} value=${query[name] ?? ""} onChange=${choose}>
      ${options.map(([value, text]) => html`<option key=${value} value=${value}>${text}</option>`)}
    </select>
  `;
}

export function ScopeChoice({ query }) {
  const names = new Set([...useSession().scopes.map(({ scope }) => scope), query.scope].filter(Boolean));
  const options = [["", "All scopes"], ...[...names].map((name) => [name, name])];
  return html`<${Choice} name="scope" label="Scope" options=${options} query=${query} />`;
}

export function Typed({ name, label, hint, query }) {
  const field = useRef();
  const timer = useRef();
  // The address lags behind the typing, so it sets the field only while nobody types there.
  useEffect(() => {
    if (!timer.current) field.current.value = query[name] ?? "";
  }, [query[name]]);
  useEffect(() => () => clearTimeout(timer.current), []);

  function type() {
    clearTimeout(timer.current);
    timer.current = setTimeout(() => {
      timer.current = null;
      setFilter({ [name]: field.current.value });
    }, TYPING_PAUSE);
  }

  return html`
    <input ref=${field} type="search" name=${name} aria-label=${label} placeholder=${hint} onInput=${type} />
  `;
}
