// Who is at the console, and what every page knows of the server.

import { get, server } from "./api.js";
import { createContext, useContext, useEffect, useState } from "./html.js";
import { usePoll } from "./poll.js";
import { token } from "./storage.js";

/** `{me, status, scopes, refused, waiting}` */
export const Session = createContext(null);
export const useSession = () => useContext(Session);

/** `me` is undefined until the server has answered, and null while a token is needed. */
export function useSignIn() {
  const [state, setState] = useState({});

  async function signIn(text) {
    token.set(text);
    try {
      setState({ me: await get("v1/me") });
    } catch (error) {
      // Someone whose token is over its rate limit must still be able to sign in with another.
      if (!error.badToken) setState(({ me }) => ({ me: error.rateLimited ? null : me, problem: error.message }));
    }
  }

  useEffect(() => {
    function askForToken({ detail }) {
      const problem = token.get() && detail.message;
      setState((before) => ({ me: null, problem: problem ?? (before.me === null ? before.problem : null) }));
      token.set(null);
    }
    server.addEventListener("unauthorized", askForToken);
    signIn(token.get());
    return () => server.removeEventListener("unauthorized", askForToken);
  }, []);

  return { ...state, signIn, retry: () => signIn(token.get()) };
}

/** Reloads, so that nothing of this person's, such as a half-typed note, is left for the next. */
export function signOut() {
  token.set(null);
  location.reload();
}

export function useOverview() {
  return usePoll(async () => {
    const [status, rules, needs] = await Promise.all([
      get("v1/status"),
      get("v1/scopes"),
      get("v1/needs", { limit: 1 }),
    ]);
    return { status, ...rules, waiting: needs.total, updatedAt: Date.now() };
  }, []);
}

/** One of the counts of `/v1/status`, over all scopes. */
export function total(status, name) {
  return Object.values(status.scopes).reduce((sum, counts) => sum + counts[name], 0);
}
