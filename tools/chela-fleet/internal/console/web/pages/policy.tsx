import { Ago, Await, Badge, Button, Card, Changes, Code, Dialog, Notice, notify, Page, plural, Table } from "chela/kit";
import { useEffect, useState } from "preact/hooks";
import type { Replay, Version } from "../api";
import { DraftCard, useDraft } from "../draft";
import { Field, FormDialog } from "../forms";
import { count, Said, Some } from "../parts";
import { to } from "../router";
import { ask, change, read, useAdmin, useFleet, useRead } from "../server";
import { Results, summarize } from "./replay";

const example = `# A gateway that has not heard from the server for this long refuses every tool call.
maxOffline: 24h
rules:
  - id: ask-before-commands
    when: labels.env == "prod" && tool == "exec"
    action: requireApproval
    reason: commands in production need approval
`;

export function Policy() {
  return (
    <Page title="Policy" summary="Rules that every gateway applies to each tool call. They can only block it or ask for approval.">
      <Await result={useRead("policy")}>{(current) => <Workbench fetched={current} />}</Await>
    </Page>
  );
}

function Workbench({ fetched }: { fetched: Version }) {
  const draft = useDraft("policy", fetched);
  const { source, current } = draft;
  const [{ gateways, behind }, admin] = [useFleet(), useAdmin()];
  const [tested, setTested] = useState<{ source: string; replay: Replay }>();
  const [leaving] = useState(() => new AbortController());
  useEffect(() => () => leaving.abort(), []);
  const test = async () => {
    try {
      const replay = await draft.checked(ask<Replay>("policy/test", { source, examples: 50 }, leaving.signal));
      setTested(replay && { source, replay });
    } catch (error) {
      if (!leaving.signal.aborted) throw error;
    }
  };
  const fresh = tested?.source === source;
  const effect = (
    <Notice tone={fresh ? "" : "warn"}>
      It will bind {plural(gateways, "gateway")}. {fresh ? summarize(tested.replay) : "You have not tested this draft."}
    </Notice>
  );
  const actions = (
    <Button disabled={!source.trim()} onClick={test}>
      Test
    </Button>
  );
  return (
    <>
      {behind > 0 && current.version > 0 && (
        <Notice tone="warn">
          Version {current.version} is not yet in force on {count(behind)} of {plural(gateways, "gateway")}.{" "}
          <a href={to("gateways", { status: "behind" })}>See which</a>
        </Notice>
      )}
      <DraftCard draft={draft} actions={actions} effect={effect}>
        {!source && (
          <Notice action={<Button onClick={() => draft.write(example)}>Start from an example</Button>}>
            Write rules below, and test them against the recorded decisions.
          </Notice>
        )}
        {draft.changed && !admin && <Notice>You can test this draft. Applying it takes an admin's token.</Notice>}
      </DraftCard>
      <p class="muted small reference">
        A rule has an <code>id</code>, a condition in <code>when</code>, an <code>action</code> of <code>block</code> or{" "}
        <code>requireApproval</code>, and a <code>reason</code>. A condition can use{" "}
        <code>gateway, labels, agent, session, sender, channel, owner, tool, code, args</code>.
      </p>
      {tested && <Results replay={tested.replay} outdated={!fresh} />}
      {current.version > 0 && <Versions current={current} />}
    </>
  );
}

function Versions({ current }: { current: Version }) {
  const result = useRead("policy/versions");
  const admin = useAdmin();
  const [opened, setOpened] = useState<{ old: Version; before?: Version; restoring?: boolean }>();
  const close = () => setOpened(undefined);
  const view = async ({ version }: Version) => {
    const earlier = result.data?.items.find((other) => other.version < version);
    const [old, before] = await Promise.all([read("policy", { version }), earlier && read("policy", { version: earlier.version })]);
    setOpened({ old, before });
  };
  const restore = async ({ version }: Version) => setOpened({ old: await read("policy", { version }), restoring: true });
  const row = (item: Version) => (
    <tr key={item.version}>
      <td class="nowrap">
        {item.version} {item.version === current.version && <Badge tone="good">current</Badge>}
      </td>
      <td class="fill" title={item.note}>
        {!!item.restores && <Badge>restores {item.restores}</Badge>} <Said text={item.note} />
      </td>
      <td class="short muted wide">{item.by}</td>
      <td class="muted wide">
        <Ago at={item.at} />
      </td>
      <td class="nowrap right">
        {admin && item.version !== current.version && (
          <Button kind="quiet" label={`Roll back to version ${item.version}`} onClick={() => restore(item)}>
            Roll back
          </Button>
        )}
        <Button kind="quiet" label={`View version ${item.version}`} onClick={() => view(item)}>
          View
        </Button>
      </td>
    </tr>
  );
  return (
    <Card title="Versions">
      <Await result={result}>
        {({ items }) => (
          <Some of={items} step={20}>
            {(shown) => <Table columns={["Version", "Note", "~By", "~Published", ""]}>{shown.map(row)}</Table>}
          </Some>
        )}
      </Await>
      {opened?.restoring && <Rollback old={opened.old} current={current} onClose={close} />}
      {opened && !opened.restoring && (
        <Dialog title={`Version ${opened.old.version}`} onClose={close}>
          <p class="muted">
            Published by {opened.old.by} <Ago at={opened.old.at} />. <Said text={opened.old.note} />
          </p>
          <Code language="Policy" text={opened.old.source ?? ""} />
          {opened.before && <h3>Changes from version {opened.before.version}</h3>}
          {opened.before && <Changes label="Changes" before={opened.before.source ?? ""} after={opened.old.source ?? ""} />}
        </Dialog>
      )}
    </Card>
  );
}

function Rollback({ old, current, onClose }: { old: Version; current: Version; onClose: () => void }) {
  const restore = async (note: string) => {
    const { version, unchanged } = await change<Version>("policy/rollback", { to: old.version, note });
    notify(unchanged ? `Version ${version} has that text already` : `The policy is now version ${version}`);
  };
  return (
    <FormDialog
      title={`Roll back to version ${old.version}?`}
      verb="Roll back"
      onClose={onClose}
      onSubmit={(field) => restore(field("note"))}
    >
      {old.source !== current.source && <Changes label="Changes" before={current.source ?? ""} after={old.source ?? ""} />}
      <p class="muted">Its text is published as a new version, since a gateway accepts no older one.</p>
      <Field label="Note">
        <input class="input" name="note" autofocus />
      </Field>
    </FormDialog>
  );
}
