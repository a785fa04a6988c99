"""Input past each stated limit, and input of ten times the usual size, through the command under caps.

Usage: python tests/oversized.py
"""

import gzip
import json
import subprocess
import tempfile
import time
import zipfile
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

import samples
from servers import Quiet, serving
from support import MODEL, WHYRANK, config_file, inline, prose, write_files

MOST_MB, MOST_SECONDS = 2000, 90
DEEP = 100_000


class Outcome(NamedTuple):
    said: str
    seconds: float
    mb: int


def capped(root, words):
    """The memory is that of the command and its workers together."""
    command, started, peak = [*WHYRANK, *map(str, words), "--index", root / "index", "--model", MODEL], time.time(), 0
    with tempfile.TemporaryFile() as output, psutil.Popen(command, stdout=output, stderr=output) as process:
        while process.poll() is None:
            with suppress(psutil.Error, subprocess.TimeoutExpired):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(each.memory_info().rss for each in family) // 10**6)
                if peak > MOST_MB or time.time() - started > MOST_SECONDS:
                    for each in family:
                        each.kill()
                    raise AssertionError(f"Past the cap, at {peak} MB.")
                process.wait(0.03)
        output.seek(0)
        return Outcome(output.read().decode(), time.time() - started, peak)


class Endless(Quiet):
    """A site whose pages never run out, with a file that never ends and one that unpacks to gigabytes."""

    def do_GET(self):
        self.send_response(404 if self.path == "/robots.txt" else 200)
        self.send_header("Content-Type", "text/plain" if self.path.endswith(".txt") else "text/html")
        if self.path == "/packed.txt":
            self.send_header("Content-Encoding", "gzip")
        self.end_headers()
        with suppress(OSError):
            if self.path == "/packed.txt":
                with gzip.GzipFile(fileobj=self.wfile, mode="wb") as body:
                    for _ in range(3000):
                        body.write(b"a " * 500_000)
            while self.path == "/endless.txt":
                self.wfile.write(b"walnut " * 10_000)
            if (page := self.path[1:]).isdigit() or not page:
                links = "".join(f"<a href=/{page}{digit}>on</a>" for digit in range(10))
                self.wfile.write(f"<p>{prose(page, 12)}</p>{links}".encode())


@contextmanager
def endless_site():
    with serving(Endless) as server:
        yield server.url


def ingest_file(root, name, content):
    return ["ingest", write_files(root / "files", {name: content})]


def read_file(root, name, content):
    """A keyword search reads it whole, and makes no vectors."""
    return ["search", "walnut", write_files(root / "files", {name: content}), "--mode", "keyword"]


def sparse(root, name, mb):
    words = ingest_file(root, name, "%PDF")
    with (words[1] / name).open("r+b") as file:
        file.truncate(mb * 10**6)
    return words


def archive_bomb(root):
    words = ingest_file(root, "a.docx", "")
    archive = zipfile.ZipFile(words[1] / "a.docx", "w", zipfile.ZIP_DEFLATED, compresslevel=1)
    with archive, archive.open("word/document.xml", "w") as part:
        part.writelines([bytes(10**6)] * 1001)
    return words


def documents(root, given):
    return ["ingest", "--wait", "0", "--documents", write_files(root, {"documents.json": given}) / "documents.json"]


def notes(count):
    return json.dumps(inline({f"{n}": prose(n, 150) for n in range(count)}))


def source(root, **settings):
    return ["ingest", "--config", config_file(root, {"notes": settings})]


def export(root, lines):
    return source(root, type="folder", path=write_files(root, {"rows.jsonl": "\n".join(lines)}) / "rows.jsonl", id="id")


def crawl(root, site, pages):
    return source(root, type="web", url=f"{site}/", depth=10, max_pages=pages)


def nested(depth, inner='"walnut"'):
    return '{"a":' * depth + inner + "}" * depth


def nested_mail(depth):
    return "Subject: s\nContent-Type: message/rfc822\n\n" * depth + "Subject: s\n\nwalnut"


def paragraphs(count, form="{}\n\n"):
    return "".join(form.format(prose(n, 15), n=n) for n in range(count))


def query(root, characters):
    words = read_file(root, "a.md", paragraphs(1000))
    return ["search", " ".join(f"{prose(n, 1)[:-1]} w{n}" for n in range(characters))[:characters], *words[2:]]


PAST = {
    "A text of 33 MB": (lambda root, _: sparse(root, "a.txt", 33), "larger than 32 MB"),
    "A PDF of 20 GB": (lambda root, _: sparse(root, "a.pdf", 20_000), "larger than 200 MB"),
    "A DOCX that unpacks to 1,001 MB": (lambda root, _: archive_bomb(root), "1000 MB when unpacked"),
    "A download without end": (lambda _, site: ["ingest", f"{site}/endless.txt"], "larger than 32 MB"),
    "A download that unpacks to 3 GB": (lambda _, site: ["ingest", f"{site}/packed.txt"], "larger than 32 MB"),
    "A site without end": (lambda root, site: crawl(root, site, 100), "max_pages"),
    "10,001 documents in a call": (lambda root, _: documents(root, notes(10_001)), "at most 10000"),
    "A query of 20,001 characters": (lambda root, _: query(root, 20_001), "at most 20000"),
    "Documents nested 100,000 deep": (lambda root, _: documents(root, nested(DEEP)), "nested too deeply"),
    "A row nested 500 deep": (lambda root, _: export(root, [f'{{"id":1,"a":{nested(500)}}}']), "nested over 100"),
    "A row nested 100,000 deep": (lambda root, _: export(root, ['{"id":1}', nested(DEEP)]), "nested over 100"),
    "A notebook nested 100,000 deep": (lambda root, _: ingest_file(root, "a.ipynb", nested(DEEP)), "nested too"),
    "A mail nested 100,000 deep": (lambda root, _: ingest_file(root, "a.eml", nested_mail(DEEP)), "nested too"),
}
READ_ANYWAY = {
    "a.json": lambda: nested(900, json.dumps(["walnut"] * 100_000)),
    "b.json": lambda: nested(DEEP),
    "a.html": lambda: "<div>" * 10_000 + "walnut",
    "a.py": lambda: "a = " + "[" * DEEP + " walnut " + "]" * DEEP,
    "a.md": lambda: "---\na: " + "[" * 4000 + "]" * 4000 + "\n---\n" + "> " * DEEP + "walnut",
}
GROWING = {
    "Text of 3 MB": lambda root, _, k: read_file(root, "a.txt", paragraphs(28_000 * k)),
    "One line of 3 MB": lambda root, _, k: read_file(root, "a.txt", paragraphs(28_000 * k, "{} ")),
    "Markdown with 3,000 sections": lambda root, _, k: read_file(root, "a.md", paragraphs(3000 * k, "## {n}\n\n{}\n")),
    "Minified JSON of 1 MB": lambda root, _, k: read_file(root, "a.json", "[" + paragraphs(9000 * k, '"{}",') + "0]"),
    "Python with 700 functions": lambda root, _, k: read_file(
        root, "a.py", paragraphs(700 * k, "def f{n}():\n '{}'\n")
    ),
    "HTML of 1 MB": lambda root, _, k: read_file(root, "a.html", paragraphs(8000 * k, "<div id=a{n}><p>{}</div>")),
    "CSV with 10,000 rows": lambda root, _, k: read_file(root, "a.csv", "a,b\n" + paragraphs(10_000 * k, "{n},{}\n")),
    "PDF with 300 pages": lambda root, _, k: read_file(
        root, "a.pdf", samples.pdf(["\n".join(prose(f"{n} {line}", 8) for line in range(30)) for n in range(300 * k)])
    ),
    "DOCX with 3,000 paragraphs": lambda root, _, k: read_file(
        root,
        "a.docx",
        samples.edited(
            samples.docx(),
            "word/document.xml",
            "<w:p>",
            paragraphs(3000 * k, "<w:p><w:r><w:t>{}</w:t></w:r></w:p>") + "<w:p>",
        ),
    ),
    "1,000 documents in a call": lambda root, _, k: documents(root, notes(1000 * k)),
    "A crawl of 300 pages, with vectors": lambda root, site, k: crawl(root, site, 300 * k),
    "A query of 2,000 characters": lambda root, _, k: query(root, 2000 * k),
}


def tried(make, *given):
    with tempfile.TemporaryDirectory() as scratch:
        return capped(Path(scratch), make(Path(scratch), *given))


def main():
    with endless_site() as site:
        least = tried(read_file, "a.txt", "walnut")
        print(f"A search of one word takes {least.seconds:.1f} s and {least.mb} MB.\n")
        print("| Past a limit | Seconds | MB |\n|---|---|---|")
        for name, (make, message) in PAST.items():
            said, seconds, mb = tried(make, site)
            assert message in said and "Traceback" not in said, said
            print(f"| {name} | {seconds:.1f} | {mb} |", flush=True)
        print("\n| Input | Seconds | Ten times as much | MB | Ten times as much |\n|---|---|---|---|---|")
        for name, make in GROWING.items():
            usual, tenfold = tried(make, site, 1), tried(make, site, 10)
            assert all("walnut" in each.said or "added" in each.said.lower() for each in (usual, tenfold)), tenfold.said
            print(f"| {name} | {usual.seconds:.1f} | {tenfold.seconds:.1f} | {usual.mb} | {tenfold.mb} |", flush=True)


if __name__ == "__main__":
    main()
