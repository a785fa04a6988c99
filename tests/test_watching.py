import threading

from support import by_keyword, wait_until, write_files
from whyrank import watching
from whyrank.connectors.folder import FolderConnector
from whyrank.sync import syncer
from whyrank.watching import Watcher


def test_a_search_says_so_while_changed_files_are_being_read(open_engine, handbook, tmp_path, monkeypatch):
    monkeypatch.setattr(syncer, "USUAL_LAG_SECONDS", 0)
    engine = open_engine(paths=[handbook, write_files(tmp_path / "other", {"a.md": "Cold pasta."})])
    engine.start_serving()

    def lag(**options):
        return [note for note in engine.search("pasta", mode="keyword", **options)["notes"] if "being read" in note]

    # The first may be read by the first sync, and the second by the one with which the watch begins.
    for word in ("walnut", "violet", "quartz"):
        write_files(handbook, {f"{word}.md": word})
        wait_until(lambda word=word: by_keyword(engine, word) and not lag())
    released, read = threading.Event(), FolderConnector.read
    monkeypatch.setattr(FolderConnector, "read", lambda connector, id_: released.wait(60) and read(connector, id_))
    write_files(handbook, {"new.md": "More pasta."})
    try:
        assert wait_until(lag)[0].startswith("Files in handbook have changed")
        assert not lag(sources=["other"])
    finally:
        released.set()
    wait_until(lambda: "new.md" in by_keyword(engine, "pasta") and not lag())


def test_an_edit_does_not_wait_for_a_deletion_to_end(handbook):
    edited, deleted = handbook / "kitchen.txt", {handbook / f"{n}.o" for n in range(9)}
    assert list(watching._with_deletions_whole(iter([{edited, *deleted}, set()]))) == [{edited}, deleted]


def test_a_deletion_that_is_seen_in_pieces_is_judged_whole(open_engine, tmp_path, monkeypatch):
    folder = write_files(tmp_path / "notes", {f"{n // 10}/{n}.md": "walnut" for n in range(100)})

    def events(watcher, folders):
        """A fake of the system's, so that the pieces do not depend on timing."""
        yield set()
        for files in (list(folder.glob(f"{number}/*")) for number in range(9)):
            for file in files:
                file.unlink()
            yield watching._to_list(set(files))
        while not watcher._index.closing.wait(0.05):
            yield set()

    monkeypatch.setattr(Watcher, "_events", events)
    monkeypatch.setattr(watching, "LONGEST_DELETION_SECONDS", 60)
    engine = open_engine(paths=folder)
    engine.start_serving()
    assert wait_until(lambda: engine.status()["notes"])[0].startswith("90 documents of notes vanished at once")
    assert "its deletion is withheld" in engine.fetch("0/0.md")["notes"][0]
