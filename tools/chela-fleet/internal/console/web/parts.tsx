// Small pieces that several pages show.
import { Badge, Button, Empty, Select, Status, visible, type Tone } from "chela/kit";
import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import type { Gateway, Labels } from "./api";
import { route, setQuery, to, useQuery } from "./router";
import { useRead } from "./server";

export const hour = 3_600_000;
export const day = 24 * hour;
export const fromNow = (ms: number) => new Date(Date.now() + ms).toISOString();
export const count = (value: number) => value.toLocaleString("en");
export const pairs = (labels: Labels) => Object.entries(labels).map(([key, value]) => `${key}=${value}`);

/** Text from a gateway or a sender. It can neither hide a character nor reorder what is beside it. */
export const Said = ({ text }: { text?: string }) => <bdi>{visible(text ?? "")}</bdi>;

/** A message of the server, which puts commands in backquotes. */
export function Prose({ text }: { text: string }) {
  const pieces = visible(text).split(/`(chela [^`]+)`/);
  return <>{pieces.map((piece, i) => (i % 2 ? <code>{piece}</code> : piece))}</>;
}

export function GatewayLink({ name }: { name: string }) {
  return (
    <a class="name" href={to("gateways", { name })}>
      {name}
    </a>
  );
}

export const isMember = ({ state }: Gateway) => state === "online" || state === "silent";

export function GatewayState({ state }: Pick<Gateway, "state">) {
  const tones = { online: "good", silent: "warn", revoked: "bad", left: "" } as const;
  return <Status tone={tones[state]}>{state}</Status>;
}

export function LabelList({ labels }: { labels: Labels }) {
  return (
    <span class="row labels">
      {pairs(labels).map((pair) => (
        <Badge>{pair}</Badge>
      ))}
    </span>
  );
}

export function Tile({ label, value, tone = "", href }: { label: string; value: string; tone?: Tone; href?: string }) {
  const Tag = href ? "a" : "div";
  return (
    <Tag class={`tile ${tone}`} href={href}>
      <strong>{value}</strong> <span class="muted small">{label}</span>
    </Tag>
  );
}

/** A filter in the address, whose value is offered even if it is not among those known. */
export function Facet({ name, label, values }: { name: string; label: string; values: string[] }) {
  const value = useQuery()[name] ?? "";
  const options = [...new Set(["", value, ...values])].sort().map((option) => [option, visible(option) || `Any ${name}`] as const);
  return <Select label={label} value={value} options={options} onChange={(picked) => setQuery({ [name]: picked })} />;
}

/** The filters by gateway and by label. */
export function Scope() {
  const gateways = useRead("gateways", {}, { poll: false }).data?.items ?? [];
  return (
    <>
      <Facet name="gateway" label="Gateway" values={gateways.map(({ name }) => name)} />
      <Facet name="label" label="Label" values={gateways.flatMap(({ labels }) => pairs(labels))} />
    </>
  );
}

export function NoMatch({ noun }: { noun: string }) {
  return (
    <Empty title={`No ${noun} matches`}>
      <a href={to(route.value.page)}>Clear the filters</a>
    </Empty>
  );
}

/** Draws the start of a long list, and more of it on request. */
export function Some<Item>({ of, step = 100, children }: { of: Item[]; step?: number; children: (items: Item[]) => ComponentChildren }) {
  const [shown, setShown] = useState(step);
  return (
    <>
      {children(of.slice(0, shown))}
      {of.length > shown && (
        <footer class="row card-foot">
          <span class="grow">
            {count(shown)} of {count(of.length)}
          </span>
          <Button onClick={() => setShown(shown + step)}>Show more</Button>
        </footer>
      )}
    </>
  );
}

/** Pages through a list whose pages each name the next. */
export function usePaging<Cursor>() {
  const [cursors, setCursors] = useState<Cursor[]>([]);
  const cursor = cursors.at(-1);
  // A button that turned disabled would drop the keyboard's focus.
  const button = (text: string, target?: Cursor[]) => (
    <button class="button" aria-disabled={!target} onClick={() => target && setCursors(target)}>
      {text}
    </button>
  );
  const controls = (next?: Cursor, stale?: boolean) =>
    (next || cursor || stale) && (
      <>
        <span class="muted small wide">Page {cursors.length + 1}</span>
        {button("Newer", cursor ? cursors.slice(0, -1) : undefined)}
        {button("Older", next && !stale ? [...cursors, next] : undefined)}
      </>
    );
  return { cursor, controls };
}
