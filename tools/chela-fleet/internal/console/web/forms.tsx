import { Dialog, messageOf, Notice } from "chela/kit";
import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import type { Labels } from "./api";
import { pairs, Prose } from "./parts";

interface FormProps {
  verb: string;
  danger?: boolean;
  /** Shown until the form has been sent. */
  problem?: string;
  /** Is given the text of each named field. A rejection is shown in the form, which keeps what was typed. */
  onSubmit: (field: (name: string) => string) => Promise<unknown>;
  onCancel?: () => void;
  children: ComponentChildren;
}

export function Form({ verb, danger, problem, onSubmit, onCancel, children }: FormProps) {
  const [{ busy, error }, setState] = useState<{ busy?: boolean; error?: string }>({ error: problem });
  const submit = async (form: HTMLFormElement) => {
    const data = new FormData(form);
    setState({ busy: true });
    try {
      await onSubmit((name) => ((data.get(name) as string | null) ?? "").trim());
      setState({});
    } catch (failure) {
      setState({ error: messageOf(failure) });
    }
  };
  return (
    <form
      class="stack"
      onSubmit={(event) => {
        event.preventDefault();
        if (!busy) void submit(event.currentTarget);
      }}
    >
      {children}
      {error && (
        <Notice tone="bad">
          <Prose text={error} />
        </Notice>
      )}
      <footer class="row end">
        {onCancel && (
          <button type="button" class="button" onClick={onCancel}>
            Cancel
          </button>
        )}
        <button class={`button ${danger ? "danger" : "primary"}`} aria-busy={busy}>
          {verb}
        </button>
      </footer>
    </form>
  );
}

/** A form in a modal, which closes once it has been sent. */
export function FormDialog({ title, onClose, onSubmit, ...form }: FormProps & { title: string; onClose: () => void }) {
  return (
    <Dialog title={title} onClose={onClose}>
      <Form {...form} onCancel={onClose} onSubmit={(field) => onSubmit(field).then(onClose)} />
    </Dialog>
  );
}

export function Field({ label, hint, children }: { label: string; hint?: string; children: ComponentChildren }) {
  return (
    <label class="field">
      {label}
      {children}
      {hint && <span class="muted small">{hint}</span>}
    </label>
  );
}

export function Choice({ name, options }: { name: string; options: readonly (readonly [value: string | number, text: string])[] }) {
  return (
    <select class="input" name={name}>
      {options.map(([value, text]) => (
        <option value={value}>{text}</option>
      ))}
    </select>
  );
}

export function LabelsField({ labels = {}, autofocus }: { labels?: Labels; autofocus?: boolean }) {
  return (
    <Field label="Labels" hint="Such as env=prod, team=ops. Rules and baselines pick gateways by these.">
      <input class="input" name="labels" defaultValue={pairs(labels).join(", ")} autocapitalize="off" autofocus={autofocus} />
    </Field>
  );
}

export function parseLabels(text: string): Labels {
  const labels = new Map<string, string>();
  for (const pair of text.replace(/ ?= ?/g, "=").match(/[^\s,]+/g) ?? []) {
    const [, key, value] = /^([^=]+)=(.+)$/.exec(pair) ?? [];
    if (!key || !value) throw new Error(`"${pair}" is not a label. Write key=value.`);
    if (labels.has(key)) throw new Error(`The label ${key} is given twice. A gateway has one value for it.`);
    labels.set(key, value);
  }
  return Object.fromEntries(labels);
}
