"""For each type of source, a real one that a test can fill, edit and break. Documents are numbered."""

import itertools
import json
import sqlite3
import subprocess
import sys
import uuid
from contextlib import closing
from pathlib import Path

from fake_github import TOKEN
from servers import PASSWORD, S3_KEYS
from support import write_files
from whyrank.filters import format_instant

TICKS = itertools.count(1_790_000_000)


class World:
    secret = None
    lists_on_request = False
    """Only `ingest --full` or the daily listing notices a deletion."""

    def id(self, number):
        return f"{number}.md"


class Folder(World):
    def __init__(self, root):
        self.root = write_files(root / "files", {})
        self.settings = {"type": "folder", "path": str(self.root)}

    def put(self, number, text):
        write_files(self.root, {self.id(number): text})

    def delete(self, number):
        (self.root / self.id(number)).unlink()

    def fail(self):
        self.root.rename(self.root.with_name("elsewhere"))


class Export(Folder):
    def __init__(self, root):
        super().__init__(root)
        self.rows, self.file = {}, self.root / "notes.jsonl"
        self.settings = {"type": "folder", "path": str(self.file), "id": "id", "text": ["body"]}

    id = staticmethod(str)

    def put(self, number, text):
        self.rows[number] = json.dumps({"id": number, "body": text}) if text else ""
        self.file.write_text("\n".join(self.rows.values()))

    def delete(self, number):
        self.put(number, None)

    def fail(self):
        self.file.write_text(self.file.read_text()[:20])


class Git(Folder):
    def __init__(self, root, *, is_remote=False):
        super().__init__(root)
        self.git("init", "--quiet", "--initial-branch=main")
        place = {"url": self.root.as_uri()} if is_remote else {"path": str(self.root)}
        self.settings = {"type": "git", "branch": "main", **place}

    def git(self, *words):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        subprocess.run(["git", *identity, *words], cwd=self.root, check=True, capture_output=True)

    def commit(self, *flags):
        self.git("add", "--all", "--force")
        self.git("commit", "--quiet", "--message=Change", *flags)

    def put(self, number, text):
        super().put(number, text)
        self.commit()

    def delete(self, number):
        super().delete(number)
        self.commit()


class Web(Folder):
    secret = "web-t0ken-5521aa"

    def __init__(self, root, start_site):
        super().__init__(root)
        self.site = start_site(self.root)
        headers = {"Authorization": f"Bearer {self.secret}"}
        self.settings = {"type": "web", "sitemap": f"{self.site.url}/sitemap.xml", "headers": headers, "min_age": "0s"}

    def id(self, number):
        return f"{self.site.url}/{number}.html"

    def put(self, number, text):
        write_files(self.root, {f"{number}.html": f"<nav>Home</nav><p>{text}</p>"})
        self._map()

    def delete(self, number):
        (self.root / f"{number}.html").unlink()
        self._map()

    def fail(self):
        self.site.overrides["*"] = (401,)

    def _map(self):
        urls = "".join(f"<url><loc>{self.id(page.stem)}</loc></url>" for page in self.root.glob("*.html"))
        write_files(
            self.root, {"sitemap.xml": f'<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">{urls}</urlset>'}
        )


class Sqlite(World):
    id = staticmethod(str)

    def __init__(self, root, url=None):
        self.file, self.table = root / "notes.db", f"notes_{uuid.uuid4().hex}"
        self.url = url or f"sqlite:///{self.file}"
        self.run("CREATE TABLE notes (id int PRIMARY KEY, body text, status text, readers text, at timestamptz)")
        self.settings = {"type": "sql", "url": self.url, "query": f"select * from {self.table}", "text": "body"}
        self.settings |= {"cursor": "at", "readers_column": "readers"}

    def run(self, statement, *values):
        with closing(sqlite3.connect(self.file)) as db, db:
            return db.execute(statement.replace("notes", self.table), values).fetchall()

    def put(self, number, text, at=None):
        self.run(
            "INSERT INTO notes (id, body, at) VALUES (?, ?, ?)"
            " ON CONFLICT (id) DO UPDATE SET body = excluded.body, at = excluded.at",
            number,
            text,
            at or _now(),
        )

    def fill(self, count, at="2026-01-01 00:00:00"):
        """Rows from 1001 on, all of one text, so that there is little to embed."""
        numbers = f"WITH RECURSIVE n(i) AS (SELECT 1001 UNION ALL SELECT i + 1 FROM n WHERE i < {1000 + count})"
        self.run(f"{numbers} INSERT INTO notes (id, body, at) SELECT i, 'filler', '{at}' FROM n")

    def delete(self, number):
        self.run("DELETE FROM notes WHERE id = ?", number)

    def fail(self):
        self.run("ALTER TABLE notes RENAME TO notes_away")

    def mend(self):
        self.run("ALTER TABLE notes_away RENAME TO notes")


class Postgres(Sqlite):
    secret = PASSWORD

    def connect(self, **options):
        import psycopg

        return psycopg.connect(self.url, **options)

    def run(self, statement, *values):
        with self.connect() as db:
            done = db.execute(statement.replace("notes", self.table).replace("?", "%s"), values or None)
            return done.fetchall() if done.description else []


class S3(World):
    secret = S3_KEYS["secret_key"]

    def __init__(self, client):
        self.client, self.bucket = client, "team"
        self.prefix = f"{uuid.uuid4().hex}/"
        self.settings = {"type": "s3", "bucket": self.bucket, "prefix": self.prefix, **S3_KEYS}
        self.settings["endpoint"] = client.meta.endpoint_url

    def put(self, number, text):
        self.client.put_object(Bucket=self.bucket, Key=self.prefix + self.id(number), Body=text.encode())

    def delete(self, number):
        self.client.delete_object(Bucket=self.bucket, Key=self.prefix + self.id(number))

    def fail(self):
        self.settings["secret_key"] = self.secret = "an-expired-key-0042"


class GitHub(World):
    secret, id = TOKEN, staticmethod(str)

    def __init__(self, repository):
        self.repository, self.settings, self.delete = repository, repository.settings, repository.delete

    def put(self, number, text):
        self.repository.put(number, f"Issue {number}", text)

    def fail(self):
        self.repository.token = "another"


class Airbyte(World):
    secret, lists_on_request = "airbyte-key-31337", True

    def __init__(self, root):
        self.file, self.data = root / "records.json", {"records": {}}
        command = [sys.executable, str(Path(__file__).with_name("scripted_airbyte.py"))]
        config = {"file": str(self.file), "api_key": self.secret}
        self.settings = {"type": "airbyte", "command": command, "config": config, "text": "body", "min_age": "0s"}

    def id(self, number):
        return f"notes/{number}"

    def put(self, number, text, **more):
        self.data["records"][number] = {"id": number, "body": text, "at": next(TICKS), **more}
        self.save()

    def delete(self, number):
        del self.data["records"][number]
        self.save()

    def fail(self, at=0):
        self.data["fails_at"] = at
        self.save()

    def save(self):
        self.file.write_text(json.dumps(self.data))

    def calls(self, verb):
        calls = map(json.loads, self.file.with_suffix(".calls").read_text().splitlines())
        return [call for call in calls if call["verb"] == verb]


def _now():
    return format_instant(next(TICKS)).replace("T", " ").removesuffix("Z")
