// The admin API's JSON, as far as the console uses it. The Go package api defines it.

export type Labels = Record<string, string>;

export interface List<Item> {
  items: Item[];
  more?: boolean;
}

export interface Overview {
  you: { name: string; role: "admin" | "read-only" };
  policyVersion: number;
  gateways: number;
  silent: number;
  behind: number;
  drifted: number;
  openAlerts: number;
  grants: number;
  entries: number;
}

export interface Gateway {
  name: string;
  labels: Labels;
  state: "online" | "silent" | "revoked" | "left";
  invitedBy: string;
  joinedAt: string;
  seenAt: string;
  address: string;
  version: string;
  policyVersion: number;
  refused?: string;
  ledger: { cursor: string; entries: number; pending: number; signedThrough: number; key: string; branch: number };
}

export interface Report {
  plugins: { id: string; version: string; origin: string; digest?: string }[] | null;
  findings: { checkId: string; severity: string; title: string; suppressed?: boolean }[] | null;
  settings: Record<string, string> | null;
}

export interface Invite {
  id: number;
  name?: string;
  labels: Labels;
  expiresAt: string;
  createdBy: string;
}

export interface Alert {
  id: number;
  gateway: string;
  kind: string;
  message: string;
  raisedAt: string;
  count: number;
  lastMessage: string;
  lastAt: string;
  closedAt?: string;
  closedBy?: string;
}

export interface Grant {
  gateway: string;
  id: string;
  agent: string;
  tool: string;
  source: string;
  request: string;
  broad?: boolean;
  requestedBy: string;
  grantedBy: string;
  grantedAt: string;
  expiresAt?: string;
  lastUsedAt: string;
  uses: number;
  order?: { expiresAt?: string; by: string };
}

/** One version of the policy or the baseline. Version 0 stands for none. */
export interface Version {
  version: number;
  source?: string;
  note?: string;
  by?: string;
  at?: string;
  restores?: number;
  unchanged?: boolean;
}

type Text = "time" | "kind" | "sender" | "agent" | "session" | "run" | "call" | "route" | "tool" | "rule" | "plugin" | "reason";

export interface Entry {
  gateway: string;
  seq: number;
  branch: number;
  receivedAt: string;
  withdrawn?: boolean;
  damaged?: boolean;
  /** The gateway's own line. One that is no record has only `line`. */
  entry: Partial<Record<Text | "by" | "outcome" | "hash", string>> & {
    line?: unknown;
    owner?: boolean;
    args?: unknown;
    argsBytes?: number;
  };
}

export type Change = "blocked" | "asked" | "unblocked" | "unasked";

export interface Replay {
  decisions: number;
  more?: boolean;
  unjudged: number;
  masked: number;
  changes: Record<Change, number>;
  rules: { id: string; action: "block" | "requireApproval"; decided: number; changed: number; failed: number }[];
  examples: { change: Change; verdict: { rule?: string }; entry: Entry }[];
}

export interface Drift {
  gateway: string;
  baseline?: string;
  status: "matches" | "drifted" | "unreported" | "no-baseline";
  reportedAt?: string;
  differences: { area: string; name: string; want: string; got: string }[];
}

/** What each GET answers. */
export interface Reads {
  overview: Overview;
  gateways: List<Gateway>;
  "gateways/detail": Gateway & { report?: Report; reportedAt?: string };
  invites: List<Invite>;
  policy: Version;
  "policy/versions": List<Version>;
  ledger: { items: Entry[]; next?: string };
  alerts: List<Alert>;
  grants: List<Grant>;
  drift: { baselineVersion: number; gateways: Drift[] };
  baseline: Version;
  "baseline/capture": { source: string };
  history: List<{ id: number; at: string; by: string; action: string; target: string; detail?: string }>;
}
