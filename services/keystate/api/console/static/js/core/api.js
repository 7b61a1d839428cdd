// The server's HTTP API.

import { setServerTime } from "./clock.js";
import { parseJson } from "./json.js";
import { token } from "./storage.js";

const READ_WITHIN = 10_000;
const SEND_WITHIN = 40_000;
const TRIES_WHEN_LIMITED = 4;

export class ApiError extends Error {
  /** `status` is 0 when no answer came. `badToken` is set if the server refused the token itself. */
  constructor(status, message, badToken = false) {
    super(message);
    this.status = status;
    this.badToken = badToken;
  }

  /** The token is good, but has made too many requests. */
  get rateLimited() {
    return this.status === 429 && !this.badToken;
  }

  /** The request may or may not have been carried out. */
  get unanswered() {
    return this.status === 0 || this.status >= 500;
  }
}

/** Fires `unauthorized` when the server refuses the token. */
export const server = new EventTarget();

export const scopePath = (scope) => `v1/scopes/${encodeURIComponent(scope)}`;
export const incidentPath = (id) => `v1/incidents/${encodeURIComponent(id)}`;
export const runPath = (scope, run) => `${scopePath(scope)}/runs/${encodeURIComponent(run)}`;

/** Leaves out what is empty, and repeats the name of a list. */
export function queryText(parameters) {
  const pairs = Object.entries(parameters).flatMap(([name, values]) => [values].flat().map((value) => [name, value]));
  const text = new URLSearchParams(pairs.filter(([, value]) => (value ?? "") !== "")).toString();
  return text && `?${text}`;
}

export function get(path, parameters = {}) {
  return request(path + queryText(parameters), READ_WITHIN, {});
}

export function post(path, body) {
  const options = { method: "POST", body: JSON.stringify(body), headers: { "Content-Type": "application/json" } };
  return request(path, SEND_WITHIN, options);
}

/** Gives the records that the event caused. */
export async function send(event) {
  return (await post("v1/events?wait=true", event)).records;
}

async function request(url, within, options, tries = TRIES_WHEN_LIMITED) {
  const secret = token.get();
  const headers = { ...options.headers, ...(secret && { Authorization: `Bearer ${secret}` }) };
  let response, text;
  try {
    response = await fetch(url, { ...options, headers, cache: "no-store", signal: AbortSignal.timeout(within) });
    text = await response.text();
  } catch {
    throw new ApiError(0, "keystate is not responding");
  }
  setServerTime(Date.parse(response.headers.get("Date")));
  const body = readBody(text, response.status);
  if (response.ok) return body;
  const message = body.rejected?.[0]?.reason ?? body.error ?? `error ${response.status}`;
  // After many failed sign-ins from one address, a bad token gets 429 instead of 401. Both carry this header.
  const error = new ApiError(response.status, message, response.headers.has("WWW-Authenticate"));
  if (error.rateLimited && tries > 1) {
    // A page makes several requests at once, so under a low limit it would never load without waiting its turn.
    await new Promise((resolve) => setTimeout(resolve, 1000 + Math.random() * 1000));
    return request(url, within, options, tries - 1);
  }
  // A late answer about an earlier token must not sign out the person who has just signed in.
  if (error.badToken && secret === token.get())
    server.dispatchEvent(new CustomEvent("unauthorized", { detail: error }));
  throw error;
}

function readBody(text, status) {
  try {
    return parseJson(text);
  } catch {
    throw new ApiError(0, `something other than keystate answered, with status ${status}`);
  }
}
