import { Badge, Card, Empty, Notice, plural, Table } from "chela/kit";
import { useEffect, useRef, useState } from "preact/hooks";
import type { Change, Entry, Replay } from "../api";
import { EntryDialog, EntryRow, keyOf } from "../entries";
import { count, Some, Tile } from "../parts";

const changes = {
  blocked: { label: "Newly blocked", tone: "bad" },
  asked: { label: "Newly asked", tone: "warn" },
  unblocked: { label: "No longer blocked", tone: "accent" },
  unasked: { label: "No longer asked", tone: "accent" },
} as const;

const total = (replay: Replay) => Object.values(replay.changes).reduce((sum, value) => sum + value, 0);

export function summarize(replay: Replay): string {
  const decisions = `${replay.more ? "the newest " : ""}${plural(replay.decisions, "recorded decision")}`;
  return `It would have changed ${count(total(replay))} of ${decisions}.`;
}

export function Results({ replay, outdated }: { replay: Replay; outdated: boolean }) {
  const [opened, setOpened] = useState<Entry>();
  const top = useRef<HTMLDivElement>(null);
  useEffect(() => top.current?.scrollIntoView({ block: "nearest" }), [replay]);
  if (replay.decisions === 0) {
    return (
      <Card title="Test results" actions={outdated && <Badge tone="warn">of an earlier draft</Badge>}>
        <Empty title="The draft is valid">
          There are no recorded decisions to replay yet. Test again once gateways have made tool calls.
        </Empty>
      </Card>
    );
  }
  return (
    <Card title="Test results" actions={outdated && <Badge tone="warn">of an earlier draft</Badge>}>
      <div ref={top} class="pad stack">
        <p role="status">
          {summarize(replay)}{" "}
          {replay.unjudged > 0 && `${count(replay.unjudged)} could not be judged, since the ledger lacks their whole arguments.`}{" "}
          {replay.masked > 0 && `${count(replay.masked)} might go otherwise, since the ledger masks a secret in their arguments.`}
        </p>
        <div class="tiles four">
          {Object.entries(changes).map(([change, { label, tone }]) => {
            const value = replay.changes[change as Change];
            return <Tile label={label} value={count(value)} tone={value ? tone : ""} />;
          })}
        </div>
        {replay.rules.some((rule) => rule.failed > 0) && (
          <Notice tone="warn">
            A rule blocks a call on which it cannot be evaluated, as when an argument is missing. Have it check the tool first.
          </Notice>
        )}
      </div>
      {replay.rules.length > 0 && (
        <Table columns={["Rule", "~Action", "Decided", "Changed", "Failed"]}>
          {replay.rules.map((rule) => (
            <tr>
              <td class="mono verbatim">{rule.id}</td>
              <td class="muted wide">{rule.action}</td>
              <td>{count(rule.decided)}</td>
              <td>{count(rule.changed)}</td>
              <td>{rule.failed ? <Badge tone="bad">{count(rule.failed)}</Badge> : 0}</td>
            </tr>
          ))}
        </Table>
      )}
      {replay.examples.length > 0 && (
        <>
          <h3 class="card-part">
            {replay.examples.length < total(replay) ? `The newest ${replay.examples.length} calls` : "The calls"} that it would have changed
          </h3>
          <Some of={replay.examples} step={10}>
            {(shown) => (
              <Table columns={["Time", "~Gateway", "Change", "Call", "~Sender", "~Rule"]}>
                {shown.map(({ change, verdict, entry }) => (
                  <EntryRow
                    key={keyOf(entry)}
                    of={entry}
                    badge={<Badge tone={changes[change].tone}>{changes[change].label.toLowerCase()}</Badge>}
                    rest={[entry.entry.sender, verdict.rule]}
                    onOpen={setOpened}
                  />
                ))}
              </Table>
            )}
          </Some>
        </>
      )}
      {opened && <EntryDialog of={opened} onClose={() => setOpened(undefined)} />}
    </Card>
  );
}
