-- One schema serves SQLite and PostgreSQL; SERIAL_KEY stands for a key that the database numbers.
-- Times are Unix milliseconds, and zero is never. Secrets are kept as their SHA-256.

-- One row. Every change that a gateway must hear of raises revision, and replicas watch it.
CREATE TABLE fleet (
    revision    BIGINT NOT NULL,
    signing_key TEXT NOT NULL,
    certificate TEXT NOT NULL
);

-- A session has the name of the token that it came from, and goes when that does.
CREATE TABLE tokens (
    secret     TEXT PRIMARY KEY,
    name       TEXT NOT NULL,
    role       TEXT NOT NULL,
    session    BOOLEAN NOT NULL,
    created_by TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);

CREATE TABLE invites (
    id         SERIAL_KEY,
    secret     TEXT NOT NULL UNIQUE,
    name       TEXT NOT NULL,
    labels     TEXT NOT NULL,
    created_by TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);

-- ended is empty, 'revoked' or 'left'.
CREATE TABLE gateways (
    id         SERIAL_KEY,
    secret     TEXT NOT NULL UNIQUE,
    name       TEXT NOT NULL UNIQUE,
    labels     TEXT NOT NULL,
    ended      TEXT NOT NULL DEFAULT '',
    invited_by TEXT NOT NULL,
    joined_at  BIGINT NOT NULL,
    revision   BIGINT NOT NULL
);
CREATE INDEX gateways_by_revision ON gateways (revision);

-- What changes often has tables of its own, so that heartbeats, ledgers and admins do not wait for each other.
CREATE TABLE presence (
    gateway        BIGINT PRIMARY KEY,
    seen_at        BIGINT NOT NULL,
    silent         BOOLEAN NOT NULL DEFAULT FALSE,
    address        TEXT NOT NULL DEFAULT '',
    policy_version BIGINT NOT NULL DEFAULT 0,
    refused        TEXT NOT NULL DEFAULT ''
);

-- spent is how much of its quota the gateway has used on spent_day, counted from 1970 in UTC.
CREATE TABLE chains (
    gateway        BIGINT PRIMARY KEY,
    branch         BIGINT NOT NULL DEFAULT 1,
    cursor_seq     BIGINT NOT NULL DEFAULT 0,
    cursor_hash    TEXT NOT NULL DEFAULT '',
    highest        BIGINT NOT NULL DEFAULT 0,
    recheck        BIGINT NOT NULL DEFAULT 0,
    ledger_key     TEXT NOT NULL,
    signed_through BIGINT NOT NULL DEFAULT 0,
    entries        BIGINT NOT NULL DEFAULT 0,
    pending        BIGINT NOT NULL DEFAULT 0,
    vanished       BIGINT NOT NULL DEFAULT 0,
    spent_day      BIGINT NOT NULL DEFAULT 0,
    spent          BIGINT NOT NULL DEFAULT 0
);

-- line is the gateway's own JSON. The columns from kind to rule hold 64 bits of the SHA-256 of its
-- field of that name, or zero for none: whatever the text, an index row is small and quick to compare.
CREATE TABLE entries (
    gateway     BIGINT NOT NULL,
    seq         BIGINT NOT NULL,
    branch      BIGINT NOT NULL,
    at          BIGINT NOT NULL,
    received_at BIGINT NOT NULL,
    kind        BIGINT NOT NULL,
    tool        BIGINT NOT NULL,
    agent       BIGINT NOT NULL,
    sender      BIGINT NOT NULL,
    session     BIGINT NOT NULL,
    run         BIGINT NOT NULL,
    rule        BIGINT NOT NULL,
    damaged     BOOLEAN NOT NULL,
    withdrawn   BOOLEAN NOT NULL DEFAULT FALSE,
    line        TEXT NOT NULL,
    PRIMARY KEY (gateway, seq, branch)
);
-- Each index gives its matches in order of time. The columns after at let it test the other common
-- filters without reading a row, which is what keeps a rare combination of common values quick.
CREATE INDEX entries_by_time    ON entries (at, gateway, kind, tool, agent, sender);
CREATE INDEX entries_by_gateway ON entries (gateway, at, kind, tool, agent, sender);
CREATE INDEX entries_by_kind    ON entries (kind, at, gateway, tool, agent, sender);
CREATE INDEX entries_by_tool    ON entries (tool, at, gateway, kind, agent, sender);
CREATE INDEX entries_by_agent   ON entries (agent, at, gateway, kind, tool, sender);
CREATE INDEX entries_by_sender  ON entries (sender, at, gateway, kind, tool, agent);
CREATE INDEX entries_by_session ON entries (session, at, gateway, kind, tool, sender);
CREATE INDEX entries_by_run     ON entries (run);
CREATE INDEX entries_by_rule    ON entries (rule, at, gateway, kind, tool, agent, sender) WHERE rule <> 0;
CREATE INDEX entries_withdrawn  ON entries (at) WHERE withdrawn;

-- announce_at is when to try next to announce the alert, or zero once that is done.
CREATE TABLE alerts (
    id           SERIAL_KEY,
    gateway      BIGINT NOT NULL,
    kind         TEXT NOT NULL,
    message      TEXT NOT NULL,
    raised_at    BIGINT NOT NULL,
    repeats      BIGINT NOT NULL DEFAULT 1,
    last_message TEXT NOT NULL,
    last_at      BIGINT NOT NULL,
    closed_at    BIGINT NOT NULL DEFAULT 0,
    closed_by    TEXT NOT NULL DEFAULT '',
    announce_at  BIGINT NOT NULL
);
CREATE UNIQUE INDEX alerts_open ON alerts (gateway, kind) WHERE closed_at = 0;
CREATE INDEX alerts_unannounced ON alerts (announce_at) WHERE announce_at > 0;

-- kind is 'policy' or 'baseline'.
CREATE TABLE documents (
    kind       TEXT NOT NULL,
    version    BIGINT NOT NULL,
    source     TEXT NOT NULL,
    note       TEXT NOT NULL,
    restores   BIGINT NOT NULL,
    created_by TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    PRIMARY KEY (kind, version)
);

CREATE TABLE reports (
    gateway     BIGINT PRIMARY KEY,
    reported_at BIGINT NOT NULL,
    version     TEXT NOT NULL,
    body        TEXT NOT NULL
);

CREATE TABLE grants (
    gateway      BIGINT NOT NULL,
    id           TEXT NOT NULL,
    agent        TEXT NOT NULL,
    tool         TEXT NOT NULL,
    last_used_at BIGINT NOT NULL,
    expires_at   BIGINT NOT NULL,
    body         TEXT NOT NULL,
    PRIMARY KEY (gateway, id)
);

-- An order outlives its grant, so that one which comes back from a backup is ended again.
CREATE TABLE orders (
    gateway    BIGINT NOT NULL,
    grant_id   TEXT NOT NULL,
    expires_at BIGINT NOT NULL,
    created_by TEXT NOT NULL,
    PRIMARY KEY (gateway, grant_id)
);

CREATE TABLE history (
    id     SERIAL_KEY,
    at     BIGINT NOT NULL,
    actor  TEXT NOT NULL,
    action TEXT NOT NULL,
    target TEXT NOT NULL,
    detail TEXT NOT NULL
);
