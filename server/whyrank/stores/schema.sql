-- Format 5. A change here needs a migration from the last, in migrations.py.

CREATE TABLE state (                                -- Exactly one row.
    document_revision INTEGER NOT NULL DEFAULT 0,   -- Each revision rises with a change, and so dates readers' caches.
    removal_revision INTEGER NOT NULL DEFAULT 0,
    source_revision INTEGER NOT NULL DEFAULT 0,
    keyword_revision INTEGER NOT NULL DEFAULT 0,
    vector_revision INTEGER NOT NULL DEFAULT 0,
    analysis TEXT NOT NULL DEFAULT '',              -- What built the keyword index. Anything else has it rebuilt.
    passage_tokens INTEGER,                         -- Set by the first write.
    lease_holder TEXT,                              -- Who embeds the backlog.
    lease_priority REAL NOT NULL DEFAULT 0,
    lease_until REAL NOT NULL DEFAULT 0
);
INSERT INTO state DEFAULT VALUES;

CREATE TABLE sources (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL,
    type TEXT NOT NULL,
    origin TEXT NOT NULL,
    location TEXT NOT NULL,
    last_sync REAL,                                 -- When the last sync that succeeded began.
    last_full_sync REAL,                            -- The same, of one that could miss nothing.
    error TEXT,
    cursor TEXT,                                    -- JSON, for sources that list their changes.
    not_before REAL,                                -- From a Retry-After.
    fingerprint TEXT NOT NULL DEFAULT '',           -- Of the settings with which it was read.
    last_run REAL,                                  -- The schedule counts from this and from the failures in a row.
    failures INTEGER NOT NULL DEFAULT 0,
    last_attempt REAL,                              -- min_age counts from this.
    unlisted_removals INTEGER NOT NULL DEFAULT 0,   -- By searches since the last full sync.
    writer TEXT NOT NULL DEFAULT ''                 -- Whose inline documents it holds; empty for the index's owner.
);

CREATE TABLE audiences (                            -- One for each list of readers that a source's documents have.
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    source INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE,
    readers TEXT NOT NULL,                          -- JSON; null takes the source's.
    UNIQUE (source, readers)
);

CREATE TABLE readers (                              -- The same lists, to be looked up by reader.
    audience INTEGER NOT NULL REFERENCES audiences ON DELETE CASCADE,
    reader TEXT NOT NULL,
    PRIMARY KEY (audience, reader)
) WITHOUT ROWID;
CREATE INDEX readers_by_name ON readers (reader);

CREATE TABLE tokens (
    name TEXT PRIMARY KEY,
    digest BLOB NOT NULL UNIQUE,                    -- SHA-256. The token itself is stored nowhere.
    groups TEXT NOT NULL,
    may_write INTEGER NOT NULL,
    created REAL NOT NULL
) WITHOUT ROWID;

CREATE TABLE added_paths (                          -- Given to ingest, and so in view without naming them.
    path TEXT PRIMARY KEY,
    exclude TEXT NOT NULL
) WITHOUT ROWID;

CREATE TABLE added_urls (                           -- Given to ingest. They stay here while their page is gone.
    source INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE,
    url TEXT NOT NULL,
    is_users INTEGER NOT NULL,                      -- Else an agent's, which may lead only to allowed hosts.
    PRIMARY KEY (source, url)
) WITHOUT ROWID;

CREATE TABLE documents (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    source INTEGER NOT NULL REFERENCES sources,
    key TEXT NOT NULL,                              -- The id that its source gave.
    version TEXT NOT NULL,
    digest BLOB NOT NULL,
    title TEXT NOT NULL,
    given_title TEXT,
    url TEXT,
    modified REAL NOT NULL,
    metadata TEXT NOT NULL,
    audience INTEGER NOT NULL,
    format TEXT NOT NULL,
    language TEXT NOT NULL,
    withheld INTEGER NOT NULL DEFAULT 0,            -- Gone at the source, in a deletion too large to trust.
    UNIQUE (source, key)
);
CREATE INDEX documents_by_audience ON documents (audience, source);
CREATE INDEX documents_withheld ON documents (source) WHERE withheld;
CREATE INDEX documents_by_url ON documents (url) WHERE url IS NOT NULL;

CREATE TABLE fields (
    document INTEGER NOT NULL REFERENCES documents ON DELETE CASCADE,
    name TEXT NOT NULL,
    text TEXT NOT NULL,
    number REAL,
    instant REAL,
    is_number INTEGER NOT NULL,                     -- Given as a number, so that 3.10 equals 3.1.
    PRIMARY KEY (document, name, text)
) WITHOUT ROWID;
CREATE INDEX fields_by_value ON fields (name, text);

CREATE TABLE passages (
    id INTEGER PRIMARY KEY AUTOINCREMENT,           -- Never used twice, so a trailing index cannot name the wrong text.
    public_id TEXT NOT NULL,
    document INTEGER NOT NULL REFERENCES documents,
    source INTEGER NOT NULL,
    slot INTEGER NOT NULL,
    start INTEGER NOT NULL,
    first_line INTEGER NOT NULL,                    -- Or page, slide or row, as the document's format says.
    last_line INTEGER NOT NULL,
    title TEXT NOT NULL,
    context TEXT NOT NULL,
    text TEXT NOT NULL
);
CREATE INDEX passages_by_public_id ON passages (public_id);
CREATE INDEX passages_by_document ON passages (document, start);
CREATE INDEX passages_by_slot ON passages (slot, document, source);

CREATE TABLE slots (                                -- One for each distinct text to embed: its row among the vectors.
    slot INTEGER PRIMARY KEY,
    digest BLOB UNIQUE,                             -- NULL once no passage has that text.
    is_wiped INTEGER NOT NULL DEFAULT 0             -- Its vectors are erased, and it may be used again.
);
CREATE INDEX slots_unused ON slots (is_wiped, slot) WHERE digest IS NULL;

CREATE TABLE spaces (                               -- One model's vectors. A second exists during a reindex.
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    is_active INTEGER NOT NULL,
    model TEXT,                                     -- NULL until a model has loaded, so that a typo is not remembered.
    probe BLOB,
    writes INTEGER NOT NULL DEFAULT 0,              -- Since the last compaction.
    indexed_rows INTEGER NOT NULL DEFAULT 0,        -- How many the approximate index was trained on.
    tuning TEXT                                     -- What `tune` stored, as JSON.
);
INSERT INTO spaces (is_active) VALUES (1);

CREATE TABLE vector_queue (
    space INTEGER NOT NULL REFERENCES spaces ON DELETE CASCADE,
    slot INTEGER NOT NULL,
    priority REAL NOT NULL,
    PRIMARY KEY (slot, space)
) WITHOUT ROWID;
CREATE INDEX vector_queue_in_order ON vector_queue (space, priority DESC, slot);

CREATE TABLE unfiled (                              -- Vectors that are in the copy and not yet in the table.
    space INTEGER NOT NULL REFERENCES spaces ON DELETE CASCADE,
    slot INTEGER NOT NULL,
    PRIMARY KEY (space, slot)
) WITHOUT ROWID;

CREATE TABLE keyword_queue (                        -- Passages added or removed since the last keyword commit.
    position INTEGER PRIMARY KEY AUTOINCREMENT,
    passage INTEGER NOT NULL
);

CREATE TABLE skipped (
    source INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE,
    key TEXT NOT NULL,
    version TEXT NOT NULL,                          -- Set if it had to be read to tell, so that it is not read again.
    reason TEXT NOT NULL,
    PRIMARY KEY (source, key)
) WITHOUT ROWID;

CREATE TABLE forgotten (
    source INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE,
    key TEXT NOT NULL,
    PRIMARY KEY (source, key)
) WITHOUT ROWID;

CREATE TABLE jobs (
    id TEXT PRIMARY KEY,
    writer TEXT NOT NULL DEFAULT '',
    process TEXT NOT NULL,
    started REAL NOT NULL,
    scope TEXT NOT NULL,
    state TEXT NOT NULL,                            -- reading, embedding, done or failed.
    report TEXT NOT NULL
);
