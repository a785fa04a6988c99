"""The statements that take a catalog from each format to the next."""

MIGRATIONS = {
    1: ["ALTER TABLE spaces ADD COLUMN tuning TEXT"],
    2: [
        "ALTER TABLE sources RENAME COLUMN next_sync TO not_before",
        "ALTER TABLE sources ADD COLUMN fingerprint TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE sources ADD COLUMN last_run REAL",
        "ALTER TABLE sources ADD COLUMN failures INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE sources ADD COLUMN last_attempt REAL",
        "ALTER TABLE sources ADD COLUMN unlisted_removals INTEGER NOT NULL DEFAULT 0",
        "CREATE INDEX documents_by_url ON documents (url) WHERE url IS NOT NULL",
        "CREATE TABLE added_urls (source INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE, url TEXT NOT NULL,"
        " is_users INTEGER NOT NULL, PRIMARY KEY (source, url)) WITHOUT ROWID",
    ],
    3: [
        "ALTER TABLE sources ADD COLUMN writer TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE sources DROP COLUMN readers",  # They are read from the config.
        "CREATE TABLE audiences (id INTEGER PRIMARY KEY AUTOINCREMENT,"
        " source INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE, readers TEXT NOT NULL,"
        " UNIQUE (source, readers))",
        "CREATE TABLE readers (audience INTEGER NOT NULL REFERENCES audiences ON DELETE CASCADE, reader TEXT NOT NULL,"
        " PRIMARY KEY (audience, reader)) WITHOUT ROWID",
        "CREATE INDEX readers_by_name ON readers (reader)",
        "CREATE TABLE tokens (name TEXT PRIMARY KEY, digest BLOB NOT NULL UNIQUE, groups TEXT NOT NULL,"
        " may_write INTEGER NOT NULL, created REAL NOT NULL) WITHOUT ROWID",
        "INSERT INTO audiences (source, readers) SELECT DISTINCT source, coalesce(readers, 'null') FROM documents",
        "INSERT OR IGNORE INTO readers SELECT a.id, r.value FROM audiences AS a, json_each(a.readers) AS r",
        "CREATE TABLE documents_4 (id INTEGER PRIMARY KEY AUTOINCREMENT, source INTEGER NOT NULL REFERENCES sources,"
        " key TEXT NOT NULL, version TEXT NOT NULL, digest BLOB NOT NULL, title TEXT NOT NULL, given_title TEXT,"
        " url TEXT, modified REAL NOT NULL, metadata TEXT NOT NULL, audience INTEGER NOT NULL, format TEXT NOT NULL,"
        " language TEXT NOT NULL, withheld INTEGER NOT NULL DEFAULT 0, UNIQUE (source, key))",
        "INSERT INTO documents_4 SELECT d.id, d.source, key, version, digest, title, given_title, url, modified,"
        " metadata, a.id, format, language, withheld FROM documents AS d"
        " JOIN audiences AS a ON a.source = d.source AND a.readers = coalesce(d.readers, 'null')",
        "UPDATE state SET analysis = ''",  # The keyword index filters by audience.
        "DROP TABLE documents",
        "ALTER TABLE documents_4 RENAME TO documents",
        "CREATE INDEX documents_by_audience ON documents (audience, source)",
        "CREATE INDEX documents_withheld ON documents (source) WHERE withheld",
        "CREATE INDEX documents_by_url ON documents (url) WHERE url IS NOT NULL",
    ],
    4: [
        "CREATE TABLE unfiled (space INTEGER NOT NULL REFERENCES spaces ON DELETE CASCADE, slot INTEGER NOT NULL,"
        " PRIMARY KEY (space, slot)) WITHOUT ROWID"
    ],
}
FORMAT = max(MIGRATIONS) + 1
