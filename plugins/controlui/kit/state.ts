import { useEffect, useLayoutEffect, useMemo, useState } from "preact/hooks";
import { messageOf } from "./format";

/** A value that components can follow. */
export class Store<Value> {
  private watchers = new Set<() => void>();

  constructor(public value: Value) {}

  set(value: Value): void {
    this.value = value;
    for (const watcher of [...this.watchers]) watcher();
  }

  update(change: (value: Value) => Value): void {
    this.set(change(this.value));
  }

  watch(watcher: () => void): () => void {
    this.watchers.add(watcher);
    return () => this.watchers.delete(watcher);
  }
}

export function useStore<Value>(store: Store<Value>): Value {
  const [, setSeen] = useState(() => store.value);
  useLayoutEffect(() => {
    const follow = () => setSeen(() => store.value);
    follow();
    return store.watch(follow);
  }, [store]);
  return store.value;
}

export interface Loaded<Data> {
  data?: Data;
  error?: string;
}

export interface Refresh {
  /** Events after which the data is read again, as it is after every reconnection. */
  on?: string[];
  /** For data that no event tells of. A hidden tab does not poll. */
  everyMs?: number;
}

/** What data is read from, such as a Gateway. */
export interface Source {
  connected: boolean;
  request<Data>(method: string, params: object): Promise<Data>;
  on(event: string, listener: () => void): () => void;
}

/** Data from a source that keeps itself fresh. It has one read in flight, however many are asked for. */
export class Query<Data> extends Store<Loaded<Data>> {
  private reading?: Promise<void>;
  private next?: Promise<void>;

  constructor(
    private source: Source,
    private read: () => Promise<Data>,
  ) {
    super({});
  }

  /** Resolves once a read that began after this call has ended. */
  reload = (): Promise<void> => {
    if (this.reading) {
      return (this.next ??= this.reading.then(() => {
        this.next = undefined;
        return this.reload();
      }));
    }
    if (!this.source.connected) return Promise.resolve();
    return (this.reading = this.read()
      .then(
        (data) => this.set({ data }),
        (error: unknown) => this.set({ data: this.value.data, error: this.source.connected ? messageOf(error) : undefined }),
      )
      .finally(() => (this.reading = undefined)));
  };

  follow({ on = [], everyMs }: Refresh = {}): () => void {
    const reload = () => void this.reload();
    const stops = ["connected", ...on].map((event) => this.source.on(event, reload));
    const timer = everyMs && setInterval(() => document.hidden || reload(), everyMs);
    reload();
    return () => {
      stops.forEach((stop) => stop());
      clearInterval(timer);
    };
  }
}

export interface Result<Data> extends Loaded<Data> {
  reload: () => Promise<void>;
  /** The data is that of earlier params. */
  stale?: boolean;
}

/** Follows a method's result while the component is shown. New params keep the old data until theirs arrives. */
export function useRequest<Data>(source: Source, method: string, params: object = {}, refresh?: Refresh): Result<Data> {
  const last = useMemo<{ data?: Data }>(() => ({}), [method]);
  const query = useMemo(() => new Query(source, () => source.request<Data>(method, params)), [method, JSON.stringify(params)]);
  useEffect(() => query.follow(refresh), [query]);
  const { data, error } = useStore(query);
  last.data = data ?? (error ? undefined : last.data);
  return { data: last.data, error, reload: query.reload, stale: last.data !== data };
}

/** The time, renewed at an interval. */
export function useNow(everyMs: number): number {
  const [, tick] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => tick(Date.now()), everyMs);
    return () => clearInterval(timer);
  }, [everyMs]);
  return Date.now();
}

/** A value, once it has stopped changing. */
export function useSettled<Value>(value: Value, afterMs = 250): Value {
  const [settled, setSettled] = useState(value);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(value), afterMs);
    return () => clearTimeout(timer);
  }, [value, afterMs]);
  return settled;
}
