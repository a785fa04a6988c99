import os
import random
import shutil
import subprocess
import threading
import unicodedata
from pathlib import Path

import pytest

from support import by_keyword, config_file, counts, indexed, reasons, wait_until, write_files
from whyrank.access import Exclusion
from whyrank.connectors.folder import FolderConnector, Tree
from whyrank.connectors.paths import Globs
from whyrank.errors import InvalidInputError, NotFoundError
from whyrank.records import Entry

KEY = "-----BEGIN OPENSSH " + "PRIVATE KEY-----\n" + "QUJD" * 18 + "\n"


def many(count):
    return {f"note{n}.md": f"Note number {n}" for n in range(count)}


@pytest.fixture
def reads(monkeypatch):
    """The ids that the real connector was asked to read."""
    seen, read = [], FolderConnector.read
    monkeypatch.setattr(FolderConnector, "read", lambda self, id_: seen.append(id_) or read(self, id_))
    return seen


@pytest.fixture
def deny(monkeypatch):
    """Root can read everything, so a refusal by the system is faked."""
    denied = set()

    def guarded(real):
        def call(path, *rest, **options):
            if Path(path) in denied:
                raise PermissionError(13, "Permission denied", str(path))
            return real(path, *rest, **options)

        return call

    monkeypatch.setattr(Path, "open", guarded(Path.open))
    monkeypatch.setattr(os, "listdir", guarded(os.listdir))
    return denied


def test_only_what_changed_is_read_again_and_deleted_files_go(engine, handbook, reads):
    (handbook / "blob.dat").write_bytes(bytes(range(256)))
    for file in handbook.rglob("*"):
        os.utime(file, (1e9, 1e9))
    assert counts(engine.ingest(handbook)) == (5, 0, 0, 0)
    reads.clear()
    write_files(handbook, {"ops/deploy.md": "Releases go out on Fridays.", "new.md": "Fresh."})
    (handbook / "kitchen.txt").unlink()
    job = engine.ingest(handbook)
    assert (counts(job), sorted(reads)) == ((1, 1, 3, 1), ["new.md", "ops/deploy.md"])
    assert reasons(job) == {"blob.dat": "binary file"}
    assert by_keyword(engine, "Fridays") == ["ops/deploy.md"]
    assert by_keyword(engine, "Tuesdays tomatoes") == []
    assert engine.explain_ranking("tomatoes", "kitchen.txt")["target"]["lost_at"] == "not_indexed"
    with pytest.raises(NotFoundError):
        engine.fetch("kitchen.txt")


def test_an_edit_that_keeps_size_and_time_is_still_noticed(engine, tmp_path):
    file = write_files(tmp_path / "f", {"a.txt": "walnut"}) / "a.txt"
    for text in ("walnut", "pepper"):
        file.write_text(text)
        os.utime(file, (1e9, 1e9))
        engine.ingest(file.parent)
    assert engine.fetch("a.txt")["text"] == "pepper"


def test_secrets_binaries_and_hidden_things_are_left_out_and_counted(engine, index, tmp_path):
    secrets = [".env", ".env.local", "prod.env", "id_ed25519", "tls/server.key", "secrets.yaml", "aws_credentials.json"]
    kept = {
        "secrets.py": "import os",
        "secrets.rst.txt": "A module.",
        "keys.md": "A key starts with -----BEGIN RSA PRIVATE KEY----- and so on.",
    }
    others = {
        "deploy.txt": KEY,
        "account.json": '{"private_key": "' + KEY.replace("\n", "\\n") + '"}',
        ".ssh/config": "Host x",
        ".bash_history": "ls",
        "node_modules/x/index.js": "x",
        "env2/pyvenv.cfg": "home = x",
        "logo.png": "x",
        "logo.svg": "<svg/>",
        "all.zip": "x",
        "paper.doc": "x",
        "uv.lock": "x",
        "empty.md": " \n",
    }
    job = engine.ingest(write_files(tmp_path / "project", dict.fromkeys(secrets, "TOKEN=1") | kept | others))
    assert indexed(index) == sorted(kept)
    assert job["skipped_counts"] == {
        "secret file": 7,
        "holds a private key": 2,
        "hidden folder": 1,
        "hidden file": 1,
        "dependency folder": 2,
        "picture": 2,
        "binary file": 1,
        "format that whyrank does not read": 1,
        "generated file": 1,
        "no text": 1,
    }
    assert engine.status()["sources"][0]["skipped_counts"] == job["skipped_counts"]
    assert reasons(engine.ingest(tmp_path / "project/.env")) == {".env": "secret file"}


HIDDEN = [".ci.yml", ".github/a.md", ".github/flows/b.yml", ".github/.inner/c.md", "sub/.github/d.md", ".other/e.md"]
NEVER_READ = [".env", ".github/.env", ".github/secrets.yaml", ".git/config", ".github/.git/config", ".git-credentials"]


@pytest.mark.parametrize("way", [".whyrankignore", "include"])
@pytest.mark.parametrize(
    ("patterns", "found"),
    [
        ([".github/"], [".github/a.md", ".github/flows/b.yml", "sub/.github/d.md"]),
        ([".github/**"], [".github/a.md", ".github/flows/b.yml"]),
        ([".github/flows/"], [".github/flows/b.yml"]),
        ([".github/**/*.yml", ".ci.yml"], [".ci.yml", ".github/flows/b.yml"]),
        (["*", "*/", "**", ".*", "*.md", "*/flows/"], []),
        ([".env", ".git/", ".git/config", ".git-*", ".github/.git/**", ".github/.env", ".github/secrets.yaml"], []),
    ],
)
def test_a_pattern_that_names_something_hidden_brings_in_only_that(tmp_path, way, patterns, found):
    files = dict.fromkeys(HIDDEN + NEVER_READ, "x") | {way: "".join(f"!{line}\n" for line in patterns)}
    tree = Tree(write_files(tmp_path / "f", files), Globs(tuple(patterns)) if way == "include" else Globs())
    listed = {item.id for item in tree.walk("", Exclusion()) if isinstance(item, Entry)}
    assert sorted(listed - {way}) == found
    if way == "include":  # As repositories and buckets ask.
        assert sorted(path for path in HIDDEN + NEVER_READ if not tree.globs.skipped(path)) == found


def test_a_hidden_folder_is_in_only_while_whyranks_own_ignore_file_asks_for_it(engine, index, tmp_path):
    folder = write_files(tmp_path / "f", {"b.md": "Tea.", ".gitignore": "!.github/"})
    write_files(folder / ".github", notes := many(25))
    for line, found in (("", []), ("!.github/", sorted(f".github/{name}" for name in notes)), ("", [])):
        engine.ingest(write_files(folder, {".whyrankignore": line}))
        assert indexed(index) == [*found, "b.md"]


def test_a_pattern_for_part_of_a_hidden_source_takes_nothing_from_it(engine, tmp_path):
    folder = write_files(tmp_path / "f", {".github/rules.md": "walnut rules", ".github/workflows/ci.yml": "walnut: 1"})
    engine.ingest([folder, folder / ".github"])
    for line in ("!.github/workflows/", "!.github/"):
        engine.ingest(write_files(folder, {".whyrankignore": line}))
        engine.ingest(folder / ".github")
        assert len(by_keyword(engine, "walnut")) == 2
    assert engine.status()["documents"] == 2


def test_a_bundle_is_told_by_the_hash_in_its_name(engine, index, tmp_path):
    bundles = ["main.f2ae1a5d.js", "495.be90ecf3.chunk.js", "app-0123456789abcdef0123.css"]
    kept = ["deadbeef.js", "main.deadbeef.js", "migration-20260101.js", "notes-f2ae1a5d.md"]
    job = engine.ingest(write_files(tmp_path / "site", dict.fromkeys(bundles + kept, "walnut")))
    assert (indexed(index), reasons(job)) == (kept, dict.fromkeys(bundles, "generated file"))


def test_ignore_files_are_honoured_as_git_does(engine, index, tmp_path):
    rules = {
        ".git/info/exclude": "private.md\n",
        ".gitignore": "\ufeff*.log\r\n/top.md\r\n!\r\nout/\r\n",
        "docs/.gitignore": "!keep.log\ndraft*\n",
        "docs/.whyrankignore": "big.csv\n",
    }
    files = ["top.md", "a.log", "docs/top.md", "docs/b.log", "docs/keep.log", "docs/draft1.md", "docs/big.csv"]
    files += ["docs/private.md", "docs/out/x.md", "draft2.md"]
    repository = write_files(tmp_path / "repository", rules | {name: name for name in files})
    engine.ingest(repository / "docs")
    assert indexed(index) == ["keep.log", "top.md"]
    engine.ingest(repository)
    assert indexed(index) == ["docs/keep.log", "docs/top.md", "draft2.md"]


@pytest.mark.skipif(not shutil.which("git"), reason="Needs git as the reference")
def test_random_ignore_files_leave_what_git_leaves(tmp_path):
    names = ["a.md", "b.log", "c d", "[x].md"]
    files = [f"{folder}{name}" for folder in ("", "docs/", "docs/keep/", "data/", "data/docs/") for name in names]
    lines = [
        "*",
        "*/",
        "/*",
        "*.md",
        "a.*",
        "docs",
        "docs/",
        "/docs/",
        "keep/",
        "data/**",
        "data/**/",
        "data/*",
        "**/docs",
    ]
    lines += ["data/**/*.md", "docs/keep/a.md", "/a.md", "[^a].*", "?.log  ", r"\[x\].md", r"c\ d", "# a.md", "**"]
    folder = write_files(tmp_path / "repository", dict.fromkeys(files, "x"))
    subprocess.run(["git", "init", "--quiet", folder], check=True)
    generator = random.Random(0)
    for _ in range(300):
        rules = {
            file: "\n".join(
                generator.choice(["", "!"]) + line for line in generator.sample(lines, generator.randint(0, 4))
            )
            for file in (".git/info/exclude", ".gitignore", "docs/.gitignore")
        }
        write_files(folder, rules)
        git = ["git", "-c", "core.excludesFile=", "ls-files", "-z", "--others", "--exclude-standard"]
        theirs = set(subprocess.check_output(git, cwd=folder, text=True).split("\0")) & set(files)
        assert {item.id for item in Tree(folder).walk("", Exclusion()) if isinstance(item, Entry)} == theirs, rules


@pytest.mark.skipif(not shutil.which("git"), reason="Needs git as the reference")
def test_a_repositorys_own_excludes_hold_where_its_git_folder_lies_elsewhere(tmp_path):
    def git(*words):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        subprocess.run(["git", *identity, *words], cwd=tmp_path, check=True, capture_output=True)

    git("init", "--separate-git-dir=store", "main")
    git("-C", "main", "commit", "--allow-empty", "--message=First")
    git("-C", "main", "worktree", "add", "../linked")
    write_files(tmp_path, {"store/info/exclude": "private.md"})
    for name in ("main", "linked"):
        docs = write_files(tmp_path / name / "docs", {"a.md": "x", "private.md": "x"})
        assert [item.id for item in Tree(docs).walk("", Exclusion()) if isinstance(item, Entry)] == ["a.md"]


def test_a_deleted_file_that_was_given_alone_goes(engine, handbook):
    engine.ingest(handbook / "kitchen.txt")
    (handbook / "kitchen.txt").unlink()
    job = engine.ingest()
    assert (job["state"], job["removed"]) == ("done", 1)


def test_ingest_adds_an_ignored_folder_that_it_is_given(engine, tmp_path):
    project = write_files(tmp_path / "project", {".gitignore": "build/", "a.md": "One.", "build/b.md": "A zeppelin."})
    assert [engine.ingest(path)["added"] for path in (project, project / "build")] == [1, 1]
    assert by_keyword(engine, "zeppelin") == ["b.md"]


def test_an_ignored_folder_is_read_when_it_is_named(open_engine, tmp_path):
    files = {".git/HEAD": "", ".gitignore": "build/", "a.md": "walnut one", "build/b.md": "walnut two"}
    project = write_files(tmp_path / "project", files)
    outer, inner = open_engine(paths=project), open_engine(paths=project / "build")
    for engine in (outer, inner, outer):
        engine.refresh(0)
    assert (by_keyword(outer, "walnut"), by_keyword(inner, "walnut")) == (["a.md"], ["b.md"])


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.encode("cp1252"),
        lambda text: unicodedata.normalize("NFD", text).encode(),
        lambda text: text.replace("Menu", "\x1b[1;31mMenu\x1b[0m").encode(),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(engine, tmp_path, save):
    text = "# Menu\n\nThe café’s crème brûlée costs €5.\n\n## Drinks\n\nTea.\n"
    engine.ingest(write_files(tmp_path / "f", {"menu.md": save(text)}))
    assert engine.fetch("menu.md")["text"] == text
    assert engine.search("tea")["results"][0]["title"] == "Menu > Drinks"


def test_one_bad_file_ends_no_run_and_loses_nothing(engine, index, handbook, deny):
    engine.ingest(handbook)
    write_files(handbook, {"kitchen.txt": "Changed.", "new.md": "New."})
    with (handbook / "huge.txt").open("wb") as huge:
        huge.truncate(33_000_000)
    deny |= {handbook / "kitchen.txt", handbook / "billing"}
    job = engine.ingest(handbook)
    assert (job["state"], counts(job)) == ("done", (1, 0, 2, 0))
    denied = "unreadable (Permission denied)"
    assert reasons(job) == {"kitchen.txt": denied, "billing/": denied, "huge.txt": "larger than 32 MB"}
    assert len(indexed(index)) == 6
    deny.clear()
    assert counts(engine.ingest(handbook)) == (0, 1, 5, 0)


@pytest.mark.skipif(os.name == "nt", reason="POSIX files")
def test_links_pipes_and_undecodable_names_are_passed_over(engine, index, tmp_path):
    outside = write_files(tmp_path / "outside", {"secret.md": "Outside."})
    folder = write_files(tmp_path / "inside", {"a.md": "Inside.", os.fsdecode(b"caf\xe9.md"): "Latin."})
    (folder / "file.md").symlink_to(outside / "secret.md")
    (folder / "folder").symlink_to(outside)
    os.mkfifo(folder / "pipe")
    job = engine.ingest(folder)
    assert indexed(index) == ["a.md"]
    assert job["skipped_counts"] == {"symbolic link": 2, "not a regular file": 1, "name that is not valid UTF-8": 1}


def test_a_mass_deletion_is_withheld_until_it_is_confirmed(engine, index, tmp_path):
    folder = write_files(tmp_path / "mount", many(50))
    engine.ingest(folder)
    (folder / "note0.md").unlink()
    assert engine.ingest(folder)["removed"] == 1
    shutil.rmtree(folder)
    folder.mkdir()
    job = engine.ingest(folder)
    assert (job["removed"], len(indexed(index))) == (0, 49)
    for reply in (job, engine.search("note"), engine.status()):
        assert "49 documents of mount vanished" in reply["notes"][0] and "--confirm-deletions" in reply["notes"][0]
    write_files(folder, {f"other{n}.md": f"Other {n}" for n in range(60)})
    assert engine.ingest(folder)["removed"] == 0
    (folder / "other0.md").unlink()
    assert engine.ingest(folder)["removed"] == 1
    write_files(folder, many(50))
    assert engine.ingest(folder)["notes"] == []
    for file in folder.iterdir():
        file.unlink()
    assert engine.ingest(confirm_deletions=True)["removed"] == 109


def test_files_that_become_ignored_go_however_many_they_are(engine, tmp_path):
    folder = write_files(tmp_path / "f", many(30))
    engine.ingest(folder)
    assert engine.ingest(write_files(folder, {".gitignore": "*.md"}))["removed"] == 30


def test_a_missing_folder_deletes_nothing_and_stops_no_other_source(engine, index, handbook, tmp_path):
    other = write_files(tmp_path / "other", {"a.md": "One."})
    engine.ingest([handbook, other])
    shutil.rmtree(handbook)
    write_files(other, {"b.md": "Two."})
    job = engine.ingest()
    assert (job["state"], job["added"], len(indexed(index))) == ("failed", 1, 7)
    assert "No such file or directory" in job["error"]
    assert "The source handbook is failing" in engine.search("refund")["notes"][0]


def test_a_wrong_path_is_refused_before_anything_changes(engine, handbook, tmp_path):
    with pytest.raises(NotFoundError, match=r"no file or folder .*typo"):
        engine.ingest([handbook, tmp_path / "typo"])
    with pytest.raises(InvalidInputError, match="is a URL"):
        engine.ingest("https://example.com/")
    assert engine.status()["sources"] == []


def test_an_index_inside_the_folder_is_not_indexed(open_engine, handbook):
    job = open_engine(handbook / "index").ingest(handbook)
    assert (job["added"], reasons(job)) == (5, {"index/": "a whyrank index"})


def test_a_server_answers_from_the_index_and_says_so_while_it_reads_its_folders(open_engine, handbook, monkeypatch):
    engine = open_engine(paths=handbook, config=config_file(handbook.parent, {}, deadline="100ms"))
    engine.refresh(0)
    write_files(handbook, {"new.md": "More pasta."})
    released, read = threading.Event(), FolderConnector.read
    monkeypatch.setattr(FolderConnector, "read", lambda connector, id_: released.wait(60) and read(connector, id_))
    engine.start_serving()
    reply = engine.search("pasta", mode="keyword")
    released.set()
    assert [hit["document"] for hit in reply["results"]] == ["kitchen.txt"]
    assert "The folders are still being read" in " ".join(reply["notes"])
    wait_until(lambda: "new.md" in by_keyword(engine, "pasta"))


def test_max_age_brings_in_what_changed_since(engine, handbook):
    engine.ingest(handbook)
    write_files(handbook, {"new.md": "A zeppelin."})
    assert by_keyword(engine, "zeppelin") == by_keyword(engine, "zeppelin", max_age="1h") == []
    assert by_keyword(engine, "zeppelin", max_age="0s") == ["new.md"]
