import { Await, Button, Card, Empty, icons, Page, Search, Select, Table, useSettled } from "chela/kit";
import { useEffect, useMemo, useState } from "preact/hooks";
import type { Entry } from "../api";
import { EntryDialog, EntryRow, keyOf, Verdict } from "../entries";
import { Choice, Field, FormDialog } from "../forms";
import { NoMatch, Scope, usePaging } from "../parts";
import { setQuery, to, useQuery, type Query } from "../router";
import { download, useRead } from "../server";

const pageSize = 50;
const kinds = [
  ["", "All decisions"],
  ["allowed", "Allowed"],
  ["denied", "Denied"],
  ["asked,answered", "Asked"],
  ["grant,pairing", "Grants and pairing"],
  ["withdrawn", "Withdrawn"],
  ["all", "Every entry"],
] as const;
const exact = { tool: "Tool", agent: "Agent", sender: "Sender", rule: "Rule", session: "Session", run: "Run" };
const times = { since: "From", until: "Until" };

/** The API's filter for the page's address. */
function filterOf(query: Query) {
  const { gateway, label, text, since, until, kind = "allowed,asked,denied" } = query;
  return {
    ...Object.fromEntries(Object.keys(exact).map((name) => [name, query[name]?.trim()])),
    ...{ gateway, label, since, until, contains: text?.trim() },
    kind: kind === "all" || kind === "withdrawn" ? [] : kind.split(","),
    withdrawn: kind === "withdrawn",
  };
}

/** An instant as a datetime-local field has it. The address holds UTC, so that a link means the same anywhere. */
function local(instant?: string): string {
  const time = new Date(instant ?? NaN);
  return isNaN(time.getTime()) ? "" : new Date(time.getTime() - time.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
}

function TimeField({ name, label }: { name: string; label: string }) {
  const instant = useQuery()[name];
  // Drawn again only for a new value, which would otherwise wipe a date that is half typed.
  const input = useMemo(
    () => (
      <input
        class="input"
        type="datetime-local"
        max="9999-12-31T23:59"
        value={local(instant)}
        onChange={({ currentTarget: { value } }) => setQuery({ [name]: value && new Date(value).toISOString() })}
      />
    ),
    [instant],
  );
  return <Field label={label}>{input}</Field>;
}

export function Ledger() {
  const query = useQuery();
  const settled = useSettled(query);
  const [expanded, setExpanded] = useState(false);
  const [exporting, setExporting] = useState(false);
  const inUse = Object.keys({ ...exact, ...times }).filter((name) => query[name]).length;
  useEffect(() => void (inUse > 0 && setExpanded(true)), [inUse]);
  const actions = (
    <Button icon={icons.down} onClick={() => setExporting(true)}>
      Export…
    </Button>
  );
  return (
    <Page title="Ledger" summary="The server's own copy of every gateway's decisions." actions={actions}>
      <div class="stack" role="search">
        <div class="row filters">
          <Search label="Search arguments and reasons" value={query.text ?? ""} onInput={(text) => setQuery({ text })} />
          <Scope />
          <Select<string> label="Verdict" value={query.kind ?? ""} options={kinds} onChange={(kind) => setQuery({ kind })} />
          <button class="button" aria-expanded={expanded} onClick={() => setExpanded(!expanded)}>
            More filters{inUse > 0 && ` (${inUse})`}
          </button>
        </div>
        <div class="fields" hidden={!expanded}>
          {Object.entries(exact).map(([name, label]) => (
            <Field label={label}>
              <input
                class="input"
                type="search"
                placeholder="Matches exactly"
                autocapitalize="off"
                value={query[name] ?? ""}
                onInput={(event) => setQuery({ [name]: event.currentTarget.value })}
              />
            </Field>
          ))}
          {Object.entries(times).map(([name, label]) => (
            <TimeField name={name} label={label} />
          ))}
        </div>
      </div>
      <Entries key={JSON.stringify(settled)} query={settled} />
      {exporting && <Export query={query} onClose={() => setExporting(false)} />}
    </Page>
  );
}

/** It does not poll: rows that moved could not be read, and a search of text is costly. */
function Entries({ query }: { query: Query }) {
  const { cursor, controls } = usePaging<string>();
  const [opened, setOpened] = useState<Entry>();
  const result = useRead("ledger", { ...filterOf(query), limit: pageSize, page: cursor }, { poll: false });
  const actions = (
    <>
      {controls(result.data?.next, result.stale)}
      <Button kind="quiet" onClick={result.reload}>
        Refresh
      </Button>
    </>
  );
  const row = (item: Entry) => (
    <EntryRow key={keyOf(item)} of={item} badge={<Verdict of={item} />} rest={[item.entry.sender, item.entry.rule]} onOpen={setOpened} />
  );
  return (
    <Card title="Entries" actions={actions}>
      <Await result={result}>
        {({ items }) =>
          items.length > 0 ? (
            <div aria-busy={result.stale}>
              <Table columns={["Time", "~Gateway", "Verdict", "Call", "~Sender", "~Rule"]}>{items.map(row)}</Table>
            </div>
          ) : Object.keys(query).length > 0 ? (
            <NoMatch noun="entry" />
          ) : (
            <Empty title="No decisions yet">
              Each tool call on a <a href={to("gateways")}>gateway</a> is copied here. Have an agent use a tool, then choose Refresh.
            </Empty>
          )
        }
      </Await>
      {opened && <EntryDialog of={opened} onClose={() => setOpened(undefined)} />}
    </Card>
  );
}

function Export({ query, onClose }: { query: Query; onClose: () => void }) {
  const { gateway } = query;
  const [closing] = useState(() => new AbortController());
  useEffect(() => () => closing.abort(), []);
  const formats = [
    ["csv", "CSV, for a spreadsheet"],
    ["jsonl", "JSON lines"],
    ...(gateway ? ([["chain", `The whole chain of ${gateway}, whatever the filters`]] as const) : []),
  ] as const;
  const save = async (format: string) => {
    const file = await download("ledger/export", { ...(format === "chain" ? { gateway } : filterOf(query)), format }, closing.signal);
    const link = document.createElement("a");
    link.href = URL.createObjectURL(file);
    link.download = `${gateway ?? "fleet"}-${format === "chain" ? "chain.jsonl" : `ledger.${format}`}`;
    link.click();
    // The browser may still be asking where to save it.
    setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
  };
  return (
    <FormDialog title="Export the ledger" verb="Download" onClose={onClose} onSubmit={(field) => save(field("format"))}>
      <Field label="Format">
        <Choice name="format" options={formats} />
      </Field>
      <p class="muted">
        The file has every entry that the filters pick, oldest first. The browser gathers it before saving, so for millions of entries use{" "}
        <code class="nowrap">chela fleet ledger export</code>.
      </p>
    </FormDialog>
  );
}
