-- Single values that the gateway keeps about itself, such as when it last pruned.
CREATE TABLE marks (
  name  TEXT PRIMARY KEY,
  value ANY NOT NULL
) STRICT;
