import RFB, { type Credentials } from "@novnc/novnc";
import type { Host } from "chela/view";

export type State =
  | { is: "connecting" }
  | { is: "asking"; account: boolean; refusal?: string }
  | { is: "watching" | "controlling" }
  | { is: "ended"; reason: string };

export type Source = { kind: "host" } | { kind: "environment"; environmentId: string };

interface Observation {
  wsPath: string;
  auth?: "vnc-password" | "ard-account";
}

const controlTaken = 4000;
const enterKey = 0xff0d;

/** One page's connection to the desktop. A typed password lives here, and is gone when the page is left. */
export class Stream {
  rfb?: RFB;
  /** What was last copied on the desktop. */
  clipboard = "";

  private socket?: WebSocket;
  private credentials: Credentials = {};
  private control = false;
  /** Tells the latest attempt from those that it replaced. */
  private attempt = 0;

  constructor(
    private host: Host,
    private source: Source,
    private screen: HTMLElement,
    private show: (state: State) => void,
  ) {}

  async open(control: boolean): Promise<void> {
    this.close();
    const attempt = this.attempt;
    this.control = control;
    this.show({ is: "connecting" });
    try {
      const { wsPath, auth } = await this.host.request<Observation>("desktop.observe", { source: this.source, control });
      const mustAsk = auth !== undefined && this.credentials.password === undefined;
      if (attempt === this.attempt && !mustAsk) return this.attach(wsPath, auth === "ard-account");
      // A server would not wait for someone to find their password.
      await this.host.request("desktop.release", { wsPath });
      if (attempt === this.attempt) this.show({ is: "asking", account: auth === "ard-account" });
    } catch (error) {
      if (attempt === this.attempt) this.show({ is: "ended", reason: error instanceof Error ? error.message : String(error) });
    }
  }

  signIn(credentials: Credentials): void {
    this.credentials = credentials;
    void this.open(this.control);
  }

  /** Types text, or with none, presses Enter. */
  type(text: string): void {
    if (!text) this.rfb?.sendKey(enterKey, null);
    for (const character of text) {
      // A keysym is the code point for Latin-1, and is offset for the rest of Unicode.
      const point = character.codePointAt(0)!;
      this.rfb?.sendKey(point < 0x100 ? point : 0x1000000 + point, null);
    }
  }

  /** The desktop would not hear of a key that goes up after the focus has left. */
  releaseShift(): void {
    this.rfb?.sendKey(0xffe1, "ShiftLeft", false);
    this.rfb?.sendKey(0xffe2, "ShiftRight", false);
  }

  close(): void {
    this.attempt++;
    // noVNC takes its own elements and listeners down when its socket closes.
    this.socket?.close();
    this.screen.replaceChildren();
    this.socket = this.rfb = undefined;
  }

  private attach(wsPath: string, account: boolean): void {
    const attempt = this.attempt;
    const url = new URL(wsPath.slice(1), document.baseURI);
    url.protocol = url.protocol.replace("http", "ws");
    const socket = (this.socket = new WebSocket(url));
    const rfb = (this.rfb = new RFB(this.screen, socket, { credentials: { ...this.credentials } }));
    Object.assign(rfb, { viewOnly: !this.control, scaleViewport: true, background: "transparent" });
    const on = <Happening extends Event>(target: EventTarget, name: string, listener: (event: Happening) => void) =>
      target.addEventListener(name, (event) => attempt === this.attempt && listener(event as Happening));

    on(rfb, "connect", () => {
      this.show({ is: this.control ? "controlling" : "watching" });
      if (this.control) rfb.focus();
    });
    on<CustomEvent<{ text: string }>>(rfb, "clipboard", ({ detail }) => (this.clipboard = detail.text));
    on<CustomEvent<{ reason?: string }>>(rfb, "securityfailure", ({ detail }) => {
      this.close();
      this.credentials = {};
      this.show({ is: "asking", account, refusal: detail.reason ?? "the password is wrong" });
    });
    on<CloseEvent>(socket, "close", ({ code, reason }) => {
      this.close();
      if (code !== controlTaken) return this.show({ is: "ended", reason: reason || "the connection was lost" });
      this.host.notify("Someone else has taken control of the desktop.");
      void this.open(false);
    });
  }
}
