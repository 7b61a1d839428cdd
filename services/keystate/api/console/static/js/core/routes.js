// Addresses. They live after the `#`, so any proxy serves them, and run ids stay out of its log.

import { queryText } from "./api.js";
import { useEffect, useState } from "./html.js";

export function link(path, query = {}) {
  return `#/${path.map(encodeURIComponent).join("/")}${queryText(query)}`;
}

export const runLink = (scope, run) => link(["runs", scope, run]);
export const incidentLink = (id) => link(["incidents", id]);
export const effectLink = (scope, run, effect) => link(["approvals", scope, run, effect]);
export const challengeLink = (scope, run, { edge, claim }) => link(["challenges", scope, run, edge, claim]);

/** The present address with some of its query changed. */
export function linkWith(changes) {
  const { path, query } = readRoute();
  return link(path, { ...query, ...changes });
}

/** A filter leaves no trail in the history, and leads back to the first page of its list. */
export function setFilter(changes) {
  location.replace(linkWith({ page: null, ...changes }));
}

export function useRoute() {
  const [route, setRoute] = useState(readRoute);
  useEffect(() => {
    const follow = () => setRoute(readRoute());
    addEventListener("hashchange", follow);
    follow();
    return () => removeEventListener("hashchange", follow);
  }, []);
  return route;
}

function readRoute() {
  const [, path, query] = /^#?\/?([^?]*)\??(.*)$/.exec(location.hash);
  return { path: path ? path.split("/").map(decoded) : [], query: Object.fromEntries(new URLSearchParams(query)) };
}

function decoded(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}
