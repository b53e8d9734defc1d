// The session, and every call to the admin API.
import { messageOf, Store, useRequest, type Source } from "chela/kit";
import { createContext } from "preact";
import { useContext } from "preact/hooks";
import type { Overview, Reads } from "./api";

const sessionKey = "chela.fleet.session";
const pollMs = 5000;
/** By when a gateway has usually acted on a change. */
const obeyMs = 1500;
/** A little more than the server gives any call but an export. */
const patienceMs = 130_000;

export const session = new Store<{ token?: string | null; opening?: boolean; problem?: string }>({});

/** What the server answered instead of a result. */
export class Refusal extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message.charAt(0).toUpperCase() + message.slice(1));
  }
}

interface Call {
  query?: object;
  body?: object;
  token?: string | null;
  signal?: AbortSignal;
}

async function send(path: string, { query = {}, body, token = session.value.token, signal }: Call): Promise<Response> {
  const url = new URL(`api/v1/${path}`, location.href);
  for (const [name, values] of Object.entries(query)) {
    for (const value of [values].flat()) if (value) url.searchParams.append(name, String(value));
  }
  const response = await fetch(url, {
    method: body ? "POST" : "GET",
    headers: { Authorization: `Bearer ${token}`, ...(body && { "Content-Type": "application/json" }) },
    body: JSON.stringify(body),
    signal: signal ?? AbortSignal.timeout(patienceMs),
  }).catch((cause: unknown) => {
    throw new Error("The fleet's server does not answer. Check that it is running, and that this computer can reach it.", { cause });
  });
  if (response.ok) return response;
  if (response.status === 401 && token === session.value.token) forget("Your session has ended. Sign in again.");
  // A proxy's refusal is not JSON.
  const refusal = (await response.json().catch(() => null)) as { message?: string } | null;
  throw new Refusal(response.status, refusal?.message ?? `the server or its proxy answered with status ${response.status}; see its log`);
}

const call = async <Answer>(path: string, options: Call) => (await (await send(path, options)).json()) as Answer;

export const read = <Path extends keyof Reads>(path: Path, query: object) => call<Reads[Path]>(path, { query });

/** A POST that changes nothing. */
export const ask = <Answer>(path: string, body: object, signal?: AbortSignal) => call<Answer>(path, { body, signal });

const changes = new Store(undefined);

/** A POST after which all that is shown is read again, even if it was refused: that may be for being out of date. */
export function change<Answer>(path: string, body: object): Promise<Answer> {
  return call<Answer>(path, { body }).finally(() => {
    changes.set(undefined);
    setTimeout(() => changes.set(undefined), obeyMs);
  });
}

export async function download(path: string, query: object, signal: AbortSignal): Promise<Blob> {
  const response = await send(path, { query, signal });
  return response.blob().catch((cause: unknown) => {
    throw new Error("The export broke off, so nothing was saved. Try again, or use `chela fleet ledger export`.", { cause });
  });
}

const source: Source = {
  connected: true,
  request: (path, query) => call(path, { query }),
  on: (event, listener) => (event === "changed" ? changes.watch(listener) : () => {}),
};

/** Follows a GET while the component is shown. With `poll: false` it holds still until it is reloaded. */
export function useRead<Path extends keyof Reads>(path: Path, query: object = {}, { poll = true } = {}) {
  return useRequest<Reads[Path]>(source, path, query, poll ? { on: ["changed"], everyMs: pollMs } : {});
}

export const Fleet = createContext<Overview | undefined>(undefined);

/** The overview. The shell shows no page before it has one. */
export const useFleet = () => useContext(Fleet)!;

export const useAdmin = () => useFleet().you.role === "admin";

/** Trades a token for a session, so that the browser never stores one that lasts. */
export async function signIn(given: string): Promise<void> {
  // A terminal may have wrapped it, and a whole link will do.
  const token = given.replace(/\s/g, "").replace(/^.*#token=/, "");
  const unknown = new Error(
    "This server does not know that token. It may have expired or been revoked. A link works once, and a gateway's join token does not work here.",
  );
  if (!/^[!-~]{1,1000}$/.test(token)) throw unknown;
  const made = await call<{ token: string }>("sessions", { body: {}, token }).catch((error: unknown) => {
    throw error instanceof Refusal && error.status === 401 ? unknown : error;
  });
  localStorage.setItem(sessionKey, made.token);
  session.set({ token: made.token });
  // A link stays in the browser's history, so its session is ended. This leaves any other token as it is.
  await call("sessions/end", { body: {}, token }).catch(console.error);
}

function forget(problem?: string): void {
  localStorage.removeItem(sessionKey);
  session.set({ problem });
}

export async function signOut(): Promise<void> {
  const ending = ask("sessions/end", {});
  sessionStorage.clear();
  forget();
  await ending.catch(() => {
    if (!session.value.token) forget("This browser has forgotten the session, but the server did not end it. It lapses within 12 hours.");
  });
}

/** Signs in from the link that `chela fleet console` prints, and keeps every tab on one session. */
export function followSession(): void {
  const openLink = () => {
    const token = new URLSearchParams(location.hash.slice(1)).get("token");
    if (token === null) return;
    history.replaceState(null, "", location.pathname);
    session.set({ opening: true });
    signIn(token).catch((error: unknown) => session.set({ token: localStorage.getItem(sessionKey), problem: messageOf(error) }));
  };
  const load = () => session.set({ token: localStorage.getItem(sessionKey) });
  addEventListener("storage", ({ key }) => (key ?? sessionKey) === sessionKey && load());
  addEventListener("hashchange", openLink);
  load();
  openLink();
}
