// Editing and publishing a document that has versions: the policy or the baseline.
import { Ago, Button, Card, Changes, confirmed, Editor, messageOf, Notice, notify, rebase } from "chela/kit";
import type { ComponentChildren } from "preact";
import { useMemo, useState } from "preact/hooks";
import type { Version } from "./api";
import { Field, FormDialog } from "./forms";
import { Prose } from "./parts";
import { change, Refusal, useAdmin } from "./server";

type Kind = "policy" | "baseline";

interface Edit {
  source: string;
  /** The version that it began from. */
  base: Version;
}

export type Draft = ReturnType<typeof useDraft>;

/** A draft stays in the tab, through a reload or a new sign-in, until it is applied or discarded. */
export function useDraft(kind: Kind, fetched: Version) {
  const key = `chela.fleet.${kind}`;
  const [edit, setEdit] = useState(() => JSON.parse(sessionStorage.getItem(key) ?? "null") as Edit | null);
  const [fault, setFault] = useState<string>();
  // What was just published stands in until the next read brings it.
  const [published, setPublished] = useState(fetched);
  const current = published.version > fetched.version ? published : fetched;
  const source = edit?.source ?? current.source ?? "";
  const changed = source !== (current.source ?? "");
  const write = (text: string, base = (changed && edit?.base) || current) => {
    const next = text === (current.source ?? "") ? null : { source: text, base };
    setEdit(next);
    setFault(undefined);
    sessionStorage.setItem(key, JSON.stringify(next));
  };
  /** Runs a call that reads the draft, and marks what the server finds wrong in it. */
  const checked = <Answer,>(call: Promise<Answer>) =>
    call.catch((error: unknown) => {
      if (!(error instanceof Refusal && error.status === 400)) throw error;
      setFault(messageOf(error));
      return undefined;
    });
  const publish = async (note: string, replaces: number) => {
    const version = await checked(change<Version>(kind, { source, note, replaces }));
    if (!version) return;
    write(current.source ?? "");
    setPublished(version);
    notify(`The ${kind} is now version ${version.version}`);
  };
  const outdated = changed && edit && edit.base.version !== current.version ? edit.base : undefined;
  return { kind, current, source, changed, outdated, fault, write, checked, publish };
}

interface Props {
  draft: Draft;
  readOnly?: boolean;
  actions?: ComponentChildren;
  /** What the operator should know before applying. */
  effect: ComponentChildren;
  children?: ComponentChildren;
}

export function DraftCard({ draft, readOnly, actions, effect, children }: Props) {
  const { kind, current, source, changed, outdated, fault } = draft;
  const admin = useAdmin();
  // The version that the dialog opened on, so that one published meanwhile is not overwritten.
  const [replacing, setReplacing] = useState<Version>();
  const target = useMemo(() => ({ line: Number(/\bline (\d+)/i.exec(fault ?? "")?.[1] ?? 0) }), [fault]);
  const ready = admin && changed && !outdated;
  const review = () => ready && setReplacing(current);
  const discard = async () => {
    if (await confirmed("Discard the draft?", "Your changes are kept nowhere else.", "Discard")) draft.write(current.source ?? "");
  };
  return (
    <Card
      title={changed ? "Draft" : current.version ? `Version ${current.version}` : `No ${kind} yet`}
      actions={
        <>
          {changed && <span class="badge warn wide">not applied</span>}
          {changed && (
            <Button kind="quiet" onClick={discard}>
              Discard
            </Button>
          )}
          {actions}
          {admin && (
            <Button kind="primary" disabled={!ready} onClick={review}>
              Apply…
            </Button>
          )}
        </>
      }
    >
      {outdated && <Outdated draft={draft} base={outdated} />}
      {children}
      <div class="source">
        <Editor
          label={`The ${kind}`}
          language="yaml"
          text={source}
          marks={[{ line: target.line, tone: "bad", message: "" }]}
          target={target}
          readOnly={readOnly}
          onInput={(text) => draft.write(text)}
          onSave={review}
        />
      </div>
      {fault && (
        <div class="notice bad" role="alert">
          <pre>
            <Prose text={fault} />
          </pre>
        </div>
      )}
      {replacing && (
        <FormDialog
          title={`Apply this ${kind}?`}
          verb="Apply"
          onClose={() => setReplacing(undefined)}
          onSubmit={(field) => draft.publish(field("note"), replacing.version)}
        >
          <Changes label="Changes" before={replacing.source ?? ""} after={source} />
          {effect}
          <Field label="Note" hint="Why you made the change. The history keeps it.">
            <input class="input" name="note" autofocus />
          </Field>
        </FormDialog>
      )}
    </Card>
  );
}

function Outdated({ draft: { current, source, write }, base }: { draft: Draft; base: Version }) {
  const merged = useMemo(() => rebase(base.source ?? "", source, current.source ?? ""), [base, source, current.version]);
  const action = (
    <Button onClick={() => write(merged ?? source, current)}>{merged === undefined ? "Keep my text" : "Merge it into my draft"}</Button>
  );
  return (
    <Notice tone="warn" action={action}>
      {current.by} published version {current.version} <Ago at={current.at} />, after you began.{" "}
      {merged === undefined && "It changes the same lines, so copy what you want from it into your draft."}
      <Changes label="Their changes" before={base.source ?? ""} after={current.source ?? ""} />
    </Notice>
  );
}
