// The place is in the address's fragment, so the console works under any path that a proxy gives it.
import { Store, useStore } from "chela/kit";

function locate() {
  const [, page, query] = /^#\/([^?]*)\??(.*)/.exec(location.hash) ?? [];
  return { page: page || "gateways", query: Object.fromEntries(new URLSearchParams(query)) as Query };
}

export type Query = Partial<Record<string, string>>;

export const route = new Store(locate());

export const useQuery = () => useStore(route).query;

/** The address of a page. Empty values are left out. */
export function to(page: string, query: Query = {}): string {
  const given = Object.entries(query).filter((pair): pair is [string, string] => !!pair[1]);
  return `#/${page}${given.length > 0 ? "?" : ""}${new URLSearchParams(given)}`;
}

/** Changes the query without adding to the history. */
export function setQuery(values: Query): void {
  history.replaceState(null, "", to(route.value.page, { ...route.value.query, ...values }));
  route.set(locate());
}

export function followAddress(): void {
  addEventListener("hashchange", () => route.set(locate()));
}
