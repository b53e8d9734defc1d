-- How far each plugin that follows the ledger has got. No entry after that is pruned.
CREATE TABLE ledger_holds (
    plugin TEXT PRIMARY KEY,
    seq    INTEGER NOT NULL,
    -- It rises with each write, so that committing one always syncs the database.
    writes INTEGER NOT NULL
) STRICT;
