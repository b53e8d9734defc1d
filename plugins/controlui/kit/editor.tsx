import { applyPatch, structuredPatch } from "diff";
import { useEffect, useRef } from "preact/hooks";
import type { Tone } from "./components";

interface Props {
  label: string;
  text: string;
  marks: { line?: number; tone: Tone; message: string }[];
  /** A new object moves the caret to its line. */
  target: { line: number };
  language?: keyof typeof syntaxes;
  readOnly?: boolean;
  onInput: (text: string) => void;
  onSave: () => void;
}

const mask = "__CHELA_REDACTED__";
/** The groups are a comment, a string and the colon that makes it a key. Any other match is a literal. */
const syntaxes = {
  json5: /(\/\/.*|\/\*.*?\*\/)|("(?:[^"\\]|\\.)*"?|'(?:[^'\\]|\\.)*'?)(\s*:)?|\b(true|false|null|\d[\d.]*)\b/g,
  yaml: /((?<!\S)#.*)|("(?:[^"\\]|\\.)*"?|(?<!\w)'[^']*'?)(\s*:)?|(?<!\S)(true|false|null|\d[\d.]*)(?!\S)/g,
};

function coloured(line: string, syntax: RegExp) {
  let end = 0;
  const pieces = [...line.matchAll(syntax)].map(({ 0: text, 1: comment, 2: string, 3: colon, index }) => {
    const plain = line.slice(end, index);
    end = index + text.length;
    return [
      plain,
      <span class={comment ? "comment" : colon ? "" : !string ? "literal" : string.includes(mask) ? "mask" : "string"}>{text}</span>,
    ];
  });
  return [pieces, line.slice(end)];
}

/** An editor: a plain text area, which keeps the browser's undo and keys, over a coloured copy of its text. */
export function Editor({ label, text, marks, target, language = "json5", readOnly, onInput, onSave }: Props) {
  const area = useRef<HTMLTextAreaElement>(null);
  const copy = useRef<HTMLDivElement>(null);
  const lines = text.split("\n");
  useEffect(() => {
    if (!(target.line > 0)) return;
    const offset = lines.slice(0, target.line - 1).reduce((sum, line) => sum + line.length + 1, 0);
    area.current?.focus({ preventScroll: true });
    area.current?.setSelectionRange(offset, offset + (lines[target.line - 1]?.length ?? 0));
    copy.current?.children[target.line - 1]?.scrollIntoView({ block: "center" });
  }, [target]);
  const onKey = (event: KeyboardEvent) => {
    if (event.key !== "s" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    onSave();
  };
  return (
    <div class="editor">
      <div ref={copy} aria-hidden="true">
        {lines.map((line, i) => {
          const mark = marks.find((mark) => mark.line === i + 1);
          return (
            <div class={mark ? `marked ${mark.tone}` : ""} data-line={i + 1} data-message={mark?.message}>
              {coloured(line, syntaxes[language])}
            </div>
          );
        })}
      </div>
      <textarea
        ref={area}
        aria-label={label}
        spellcheck={false}
        autocapitalize="off"
        autocomplete="off"
        readOnly={readOnly}
        value={text}
        onInput={(event) => onInput(event.currentTarget.value)}
        onKeyDown={onKey}
      />
    </div>
  );
}

const difference = (before: string, after: string) => structuredPatch("", "", before, after, "", "", { context: 1 });

/** Carries an edit of base over to theirs, if it surely means the same there. */
export function rebase(base: string, mine: string, theirs: string): string | undefined {
  const patch = difference(base, mine);
  const masked = (text: string) =>
    text
      .split("\n")
      .filter((line) => line.includes(mask))
      .join("\n");
  const writesMask = patch.hunks.some(({ lines }) => lines.some((line) => line.startsWith("+") && line.includes(mask)));
  if (writesMask && masked(base) !== masked(theirs)) return undefined;
  const merged = applyPatch(theirs, patch);
  // Context as short as "}," can fit in the wrong place. Merging the other way round would then give another text.
  return merged !== false && merged === applyPatch(mine, difference(base, theirs)) ? merged : undefined;
}

export function Changes({ label, before, after }: { label: string; before: string; after: string }) {
  const lines = difference(before, after).hunks.flatMap((hunk) => [`@ line ${hunk.newStart}`, ...hunk.lines]);
  return (
    <pre class="changes" role="group" aria-label={label} tabIndex={0}>
      {lines.map((line) => (
        <div class={{ "+": "good", "-": "bad", "@": "muted" }[line.charAt(0)]}>{line}</div>
      ))}
    </pre>
  );
}
