// A ledger's entry, as a row's cells and in full.
import { Badge, bytes, clock, Dialog, Exact, Facts, gist, moment, Notice, pretty, visible, type Tone } from "chela/kit";
import type { ComponentChildren } from "preact";
import type { Entry } from "./api";
import { GatewayLink, Said } from "./parts";
import { to } from "./router";

const tones = new Map<string | undefined, Tone>([
  ["allowed", "good"],
  ["asked", "warn"],
  ["denied", "bad"],
]);

export const keyOf = ({ gateway, branch, seq }: Entry) => `${gateway}/${branch}/${seq}`;

// A gateway's line has only been read by Go, which takes more forms of time and ignores unknown keys.
const timeOf = ({ entry: { time } }: Entry) => (time && !isNaN(Date.parse(time)) ? time : undefined);
const rawLine = ({ entry }: Entry) => (Object.keys(entry).length === 1 && typeof entry.line === "string" ? entry.line : undefined);

export function Verdict({ of: { entry } }: { of: Entry }) {
  return <Badge tone={tones.get(entry.kind)}>{visible(entry.kind?.slice(0, 20) || "unreadable")}</Badge>;
}

interface RowProps {
  of: Entry;
  badge: ComponentChildren;
  /** The texts of the last columns, which a narrow window drops. */
  rest: (string | undefined)[];
  onOpen: (entry: Entry) => void;
}

/** A row with the time, the gateway, a badge and the call. */
export function EntryRow({ of, badge, rest, onOpen }: RowProps) {
  const { entry } = of;
  const time = timeOf(of) ?? of.receivedAt;
  return (
    <tr class="opens" onClick={() => onOpen(of)}>
      <td class="nowrap muted">
        <button class="link" aria-haspopup="dialog">
          <span class="wide">{moment(time)}</span>
          <span class="narrow">{clock(time)}</span>
        </button>
      </td>
      <td class="short wide">{of.gateway}</td>
      <td class="badges">
        {badge} {of.withdrawn && <Badge tone="bad">withdrawn</Badge>} {of.damaged && <Badge tone="bad">damaged</Badge>}
      </td>
      <td class="fill">
        <div class="clip narrow">{of.gateway}</div>
        <strong class="mono">
          <Said text={entry.tool} />
        </strong>{" "}
        <span class="muted mono">
          <Said text={[entry.outcome, gist(entry.args) || entry.reason, rawLine(of)?.slice(0, 200)].filter(Boolean).join(" · ")} />
        </span>
      </td>
      {rest.map((text) => (
        <td class="short muted wide">
          <Said text={text} />
        </td>
      ))}
    </tr>
  );
}

export function EntryDialog({ of, onClose }: { of: Entry; onClose: () => void }) {
  const { gateway, entry } = of;
  const said = (text?: string) => text && <Said text={text} />;
  const search = (text: string | undefined, query: Record<string, string | undefined>) =>
    text && (
      <a href={to("ledger", query)} onClick={onClose}>
        <Said text={text} />
      </a>
    );
  const [time, line] = [timeOf(of), rawLine(of)];
  const whole = line ?? pretty(entry.args);
  return (
    <Dialog title={`Entry ${of.seq} of ${gateway}`} onClose={onClose}>
      {of.withdrawn && <Notice tone="bad">The gateway sent this entry and no longer has it: its ledger was rewritten or rewound.</Notice>}
      {of.damaged && <Notice tone="bad">This entry did not match its hash or its signature. Do not rely on what it says.</Notice>}
      <Facts
        rows={[
          ["Gateway", <GatewayLink name={gateway} />],
          ["Verdict", <Verdict of={of} />],
          ["Time", time && moment(time)],
          ["Received", moment(of.receivedAt)],
          ["Tool", search(entry.tool, { tool: entry.tool })],
          ["Sender", entry.sender && [search(entry.sender, { sender: entry.sender }), entry.owner && [" ", <Badge>owner</Badge>]]],
          ["Agent", search(entry.agent, { agent: entry.agent })],
          ["Session", search(entry.session, { gateway, session: entry.session, kind: "all" })],
          ["Run", search(entry.run, { gateway, run: entry.run, kind: "all" })],
          ["Route", said(entry.route)],
          ["Rule", said(entry.rule)],
          ["Plugin", said(entry.plugin)],
          ["Reason", said(entry.reason)],
          ["By", said(entry.by)],
          ["Outcome", said(entry.outcome)],
          ["Hash", entry.hash && <code>{said(entry.hash)}</code>],
        ]}
      />
      {whole && (
        <div class="code" role="group" aria-label={line ? "Line" : "Arguments"}>
          <Exact text={whole} />
        </div>
      )}
      {!!entry.argsBytes && <p class="muted small">The ledger keeps only the start of these {bytes(entry.argsBytes)} of arguments.</p>}
    </Dialog>
  );
}
