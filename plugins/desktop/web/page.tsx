import type { Dispose, Host } from "chela/view";
import { render, type ComponentChildren } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { Stream, type Source, type State } from "./stream";

export function mount(element: HTMLElement, host: Host): Dispose {
  render(<Desktops host={host} />, element);
  return () => render(null, element);
}

const statuses = {
  connecting: ["", "Connecting"],
  asking: ["warn", "Needs a password"],
  watching: ["good", "Watching"],
  controlling: ["accent", "In control"],
  ended: ["bad", "Not connected"],
} as const;

interface Choice {
  source: Source;
  label: string;
}

/** Chooses among the host's desktop and those of cloud workers. The page never moves to another by itself. */
function Desktops({ host }: { host: Host }) {
  const [choices, setChoices] = useState<Choice[]>();
  const [shown, setShown] = useState<Choice>();
  const [failure, setFailure] = useState("");
  const refresh = async () => {
    try {
      const { sources } = await host.request<{ sources: Choice[] }>("desktop.sources", {});
      setChoices(sources);
      setShown((current) => current ?? sources[0]);
      setFailure("");
    } catch (error) {
      setFailure(error instanceof Error ? error.message : String(error));
    }
  };
  useEffect(() => {
    void refresh();
    const timer = setInterval(() => void refresh(), 5000);
    return () => clearInterval(timer);
  }, []);

  if (!shown && !choices && !failure) return <p class="empty loading">Connecting…</p>;
  if (!shown) {
    return (
      <div class="empty" role="alert">
        <strong>There is no desktop to show</strong>
        <p>{failure ? sentence(failure) : "Set settings.desktop in a profile in cloudWorkers.profiles, and create a worker from it."}</p>
      </div>
    );
  }
  const offered = choices?.some(({ label }) => label === shown.label) ? choices : [shown, ...(choices ?? [])];
  return (
    <Desktop key={shown.label} host={host} choice={shown}>
      {offered.some(({ source }) => source.kind !== "host") && (
        <select
          class="input desktop-choice"
          aria-label="Machine"
          value={shown.label}
          onChange={({ currentTarget }) => setShown(offered.find(({ label }) => label === currentTarget.value))}
        >
          {offered.map(({ label }) => (
            <option key={label}>{label}</option>
          ))}
        </select>
      )}
    </Desktop>
  );
}

function Desktop({ host, choice, children }: { host: Host; choice: Choice; children: ComponentChildren }) {
  const [state, setState] = useState<State>({ is: "connecting" });
  const [stream, setStream] = useState<Stream>();
  const [page, screen, toggle] = [useRef<HTMLDivElement>(null), useRef<HTMLDivElement>(null), useRef<HTMLButtonElement>(null)];
  const controlling = state.is === "controlling";
  const live = controlling || state.is === "watching";
  const [tone, status] = statuses[state.is];

  useLayoutEffect(() => {
    const opened = new Stream(host, choice.source, screen.current!, setState);
    setStream(opened);
    void opened.open(false);
    return () => opened.close();
  }, []);
  // A stream ends with the gateway's connection. Control is not taken back unasked.
  useEffect(() => host.on("connected", () => void stream?.open(false)), [stream]);

  const attempt = (action: () => Promise<unknown>) => () =>
    void Promise.resolve()
      .then(action)
      .catch((error: unknown) => host.notify(`The browser did not allow that: ${String(error)}`, "error"));
  const sendClipboard = attempt(async () => {
    stream?.rfb?.clipboardPasteFrom(await navigator.clipboard.readText());
    stream?.rfb?.focus();
  });
  const getClipboard = attempt(async () => {
    if (stream?.clipboard) await navigator.clipboard.writeText(stream.clipboard);
    host.notify(stream?.clipboard ? "Copied" : "Copy something on the desktop first.");
  });
  const fullScreen = attempt(() => (document.fullscreenElement ? document.exitFullscreen() : page.current!.requestFullscreen()));
  // A phone shows its keyboard only for a field.
  const type = (event: Event) => {
    event.preventDefault();
    const field = (event.currentTarget as HTMLFormElement).querySelector("input")!;
    stream?.type(field.value);
    field.value = "";
  };
  // The desktop takes every other key, Tab included.
  const escape = (event: KeyboardEvent) => {
    if (event.key !== "Escape" || !event.shiftKey) return;
    event.stopPropagation();
    stream?.releaseShift();
    toggle.current?.focus();
  };

  return (
    <div class="desktop" ref={page}>
      <header class="page-head">
        <div class="row grow">
          <h1>Desktop</h1>
          <span class="badge warn">Experimental</span>
          <span class={`status ${tone}`} role="status">
            {status}
          </span>
          {controlling && <span class="muted small wide">Shift+Esc leaves the screen</span>}
        </div>
        <div class="row">
          {children}
          <Button onClick={fullScreen}>Full screen</Button>
          <button type="button" class="button primary" ref={toggle} disabled={!live} onClick={() => void stream?.open(!controlling)}>
            {controlling ? "Stop controlling" : "Take control"}
          </button>
        </div>
      </header>
      <div class={`desktop-stage ${state.is}`}>
        <div class="desktop-screen" role="application" aria-label={`Screen of ${choice.label}`} ref={screen} onKeyDownCapture={escape} />
        {stream && !live && (
          <div class="desktop-cover">
            <Cover state={state} stream={stream} />
          </div>
        )}
      </div>
      {controlling && (
        <form class="row" onSubmit={type}>
          <input
            class="input desktop-text"
            aria-label="Text to type"
            placeholder="Text to type on the desktop, then Enter"
            autocapitalize="off"
            autocomplete="off"
          />
          <Button onClick={sendClipboard}>Send clipboard</Button>
          <Button onClick={getClipboard}>Get clipboard</Button>
          <Button onClick={() => stream?.rfb?.sendCtrlAltDel()}>Ctrl+Alt+Del</Button>
        </form>
      )}
    </div>
  );
}

function Button({ onClick, children }: { onClick: () => void; children: string }) {
  return (
    <button type="button" class="button" onClick={onClick}>
      {children}
    </button>
  );
}

const sentence = (text: string) => text.charAt(0).toUpperCase() + text.slice(1).replaceAll("`", "").replace(/\.?$/, ".");

function Cover({ state, stream }: { state: State; stream: Stream }) {
  const form = useRef<HTMLFormElement>(null);
  useEffect(() => form.current?.querySelector("input")?.focus(), [state]);
  if (state.is === "ended") {
    return (
      <div class="empty" role="alert">
        <strong>The desktop cannot be shown</strong>
        <p>{sentence(state.reason)}</p>
        <Button onClick={() => void stream.open(false)}>Try again</Button>
      </div>
    );
  }
  if (state.is !== "asking") return <p class="empty loading">Connecting…</p>;
  const submit = (event: Event) => {
    event.preventDefault();
    stream.signIn(Object.fromEntries(new FormData(form.current!)));
  };
  return (
    <form class="stack" ref={form} onSubmit={submit}>
      {state.refusal && (
        <div class="notice bad" role="alert">
          {sentence(state.refusal)}
        </div>
      )}
      {state.account && (
        <label class="field">
          macOS user name <input class="input" name="username" autocomplete="off" required />
        </label>
      )}
      <label class="field">
        {state.account ? "macOS password" : "VNC password"}{" "}
        <input class="input" name="password" type="password" autocomplete="off" required />
      </label>
      <p class="muted small">It is kept only while this page is open.</p>
      <button class="button primary">Connect</button>
    </form>
  );
}
