import os

import pytest

from samples import pdf
from servers import S3_KEYS, Quiet, serving
from support import by_keyword, config_file, counts, indexed, reasons, stored_bytes, write_files
from whyrank.engine import check
from whyrank.extraction.extractor import Extractor
from whyrank.records import Skipped

repositories = pytest.mark.parametrize("world", ["git-local", "git-remote"], indirect=True)
bucket = pytest.mark.parametrize("world", ["s3"], indirect=True)


@repositories
def test_only_the_branchs_committed_files_are_read(configured, world, index):
    files = {
        "a b\nc.md": "Odd name.",
        "doc/paper.pdf": pdf(["A glacier."]),
        ".env": "TOKEN=1",
        "node_modules/x/y.js": "x",
    }
    write_files(world.root, files | {"draft.md": "Draft.", "big.txt": "version https://git-lfs.github.com/spec/v1\n"})
    (world.root / "link.md").symlink_to("/etc/hosts")
    world.commit()
    world.git("checkout", "-b", "feature")
    world.put(1, "Only on the feature branch.")
    write_files(world.root, {"a b\nc.md": "Not committed."})
    engine = configured(world.settings | {"exclude": "draft*", "link": "https://code.example/main/{path}"})
    assert reasons(engine.ingest()) == {
        ".env": "secret file",
        "node_modules/": "dependency folder",
        "draft.md": "excluded",
        "big.txt": "stored in Git LFS",
        "link.md": "symbolic link",
    }
    assert (indexed(index), engine.fetch("a b\nc.md")["text"]) == (["a b\nc.md", "doc/paper.pdf"], "Odd name.")
    assert engine.search("glacier")["results"][0]["url"] == "https://code.example/main/doc/paper.pdf"


@pytest.mark.parametrize("world", ["git-local"], indirect=True)
def test_include_brings_in_the_hidden_folder_that_it_names(configured, world, index):
    write_files(world.root, dict.fromkeys(["a.md", ".github/ci.yml", ".github/.env", ".other/b.md"], "Walnut."))
    world.commit()
    job = configured(world.settings | {"include": ["**", ".github/**"]}).ingest()
    assert indexed(index) == [".github/ci.yml", "a.md"]
    assert reasons(job) == {".github/.env": "secret file", ".other/": "hidden folder"}


@repositories
def test_renames_and_rewritten_history_are_followed(configured, world, index):
    world.put(1, "A walnut.")
    world.put(2, "A pepper.")
    engine = configured(world.settings)
    engine.ingest()
    world.git("mv", "1.md", "moved.md")
    world.commit("--amend")
    world.git("reflog", "expire", "--expire=now", "--all")
    world.git("gc", "--prune=now")
    assert (counts(engine.ingest()), indexed(index)) == ((1, 0, 1, 1), ["2.md", "moved.md"])
    assert world.root.as_uri().encode() not in stored_bytes(index)
    engine.forget(source="notes")
    assert list(index.glob("source-*")) == []


@pytest.mark.parametrize("world", ["git-local"], indirect=True)
def test_a_file_dates_from_its_last_commit(configured, world, monkeypatch):
    for number, day in ((1, "2020-01-01"), (2, "2024-01-01")):
        monkeypatch.setenv("GIT_COMMITTER_DATE", f"{day}T12:00:00Z")
        world.put(number, "A walnut." * number)
    engine = configured(world.settings)
    engine.ingest()
    assert by_keyword(engine, "walnut", where="modified=2020-01-01") == ["1.md"]


@repositories
def test_a_branch_that_is_not_there_is_named(world, tmp_path):
    world.put(1, "A walnut.")
    world.git("branch", "fix/mian")
    (source,) = check(config_file(tmp_path, {"notes": world.settings | {"branch": "mian"}}))["sources"]
    assert (source["ok"], "Check the key branch" in source["detail"]) == (False, True)


@repositories
def test_an_annotated_tag_can_stand_for_the_branch(configured, world):
    world.put(1, "A walnut.")
    world.git("tag", "--annotate", "--message=Release", "v1.0")
    world.put(2, "A zeppelin.")
    engine = configured(world.settings | {"branch": "v1.0"})
    assert [counts(engine.ingest()) for _ in range(2)] == [(1, 0, 0, 0), (0, 0, 1, 0)]


@repositories
def test_names_that_look_like_flags_patterns_or_commands_stay_names(configured, world, index):
    names = ["--output=x.md", ":(top)*.md", "$(touch x) 'a\".md", "\x011.md"]
    write_files(world.root, {name: f"A walnut {at}." for at, name in enumerate(names)})
    world.commit()
    world.git("branch", "a;$(b)")
    engine = configured(world.settings | {"branch": "a;$(b)"})
    assert (counts(engine.ingest()), indexed(index)) == ((4, 0, 0, 0), sorted(names))


def test_a_listing_that_stops_short_deletes_nothing_and_one_encrypted_object_ends_no_sync(configured, index):
    """Against a script, since the real store does neither."""
    pytest.importorskip("botocore")

    def listing(keys, is_truncated):
        objects = "".join(f"<Contents><Key>{key}</Key><ETag>1</ETag><Size>9</Size></Contents>" for key in keys)
        return f"<ListBucketResult><IsTruncated>{is_truncated}</IsTruncated>{objects}</ListBucketResult>"

    class Store(Quiet):
        def do_GET(self):
            if "list-type" in self.path:
                self.reply(200, body=page.encode())
            elif "locked" in self.path:
                self.reply(400, body=b"<Error><Code>KMS.DisabledException</Code></Error>")
            else:
                self.reply(200, {"ETag": "1", "Last-Modified": self.date_time_string()}, b"A walnut.")

    with serving(Store) as store:
        engine = configured({"type": "s3", "bucket": "b", "endpoint": store.url, **S3_KEYS})
        page = listing(["locked.md", "a.md", "b.md"], "false")
        assert reasons(engine.ingest()) == {"locked.md": "unreadable (KMS.DisabledException)"}
        for page in (listing(["a.md"], "true"), "<html><body>Down for repairs.</body></html>"):  # noqa: B007
            assert ("to its end" in engine.ingest()["error"], indexed(index)) == (True, ["a.md", "b.md"])


@bucket
def test_objects_are_chosen_by_prefix_and_globs_and_read_only_when_their_etag_moves(configured, world, index):
    objects = {
        "a/ü b+c.md": b"A walnut.",
        "a/paper.pdf": pdf(["A glacier."]),
        "a/": b"",
        "a/x.csv": b"x",
        "a/.env": b"x",
    }
    for key, body in (objects | {"ab.md": b"Outside."}).items():
        world.client.put_object(Bucket=world.bucket, Key=world.prefix + key, Body=body)
    engine = configured(world.settings | {"prefix": world.prefix + "a/", "include": ["*.md", "*.pdf"]})
    assert reasons(engine.ingest()) == {"x.csv": "excluded", ".env": "secret file"}
    assert indexed(index) == ["paper.pdf", "ü b+c.md"]
    read = []
    assert counts(engine.ingest(progress=lambda *step: read.append(step))) == (0, 0, 2, 0)
    assert read == []


@bucket
def test_without_credentials_it_says_so_and_asks_nobody_else(world, tmp_path, monkeypatch, start_site):
    metadata = start_site(tmp_path)
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", metadata.url)
    settings = {key: value for key, value in world.settings.items() if not key.endswith("_key")}
    (source,) = check(config_file(tmp_path, {"notes": settings}))["sources"]
    assert (source["detail"].startswith("It has no credentials."), metadata.statuses) == (True, [])


@pytest.mark.parametrize("world", ["git-local"], indirect=True)
def test_a_file_that_could_not_be_read_is_tried_again_though_the_commit_stays(configured, world, monkeypatch):
    world.put(1, "A walnut.")
    engine = configured(world.settings)
    with monkeypatch.context() as patch:
        patch.setattr(Extractor, "start", lambda self, file: Skipped(file.id, "unreadable (no memory)", failed=True))
        assert engine.ingest()["added"] == 0
    assert counts(engine.ingest()) == (1, 0, 0, 0)
