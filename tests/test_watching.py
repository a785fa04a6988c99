import threading

from support import by_keyword, wait_until, write_files
from whyrank.connectors.folder import FolderConnector
from whyrank.sync import syncer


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
