"""Why no document has a name."""

from urllib.parse import urlsplit
from urllib.request import url2pathname

from whyrank.access import View, is_under, with_folders
from whyrank.paths import resolve_path
from whyrank.replies import Remedy, Target
from whyrank.retrieval.lookup import only_sources, visible_sources, what_was_meant
from whyrank.stores.catalog import Db, as_json
from whyrank.sync.folders import id_within


def absent_target(db: Db, view: View, name: str, source: str | None) -> Target:
    view = only_sources(db, view, [source] if source else [])
    if view.caller.is_owner and (skipped := _skipped(db, view, name)):
        return skipped
    text = f"Nothing indexed here has the id, path or URL {name!r}. Check its spelling, or ingest it."
    if any(part.is_live for part in view.scope):
        text += " Of a source that is only asked live, only what it returned lately is known."
    if hint := what_was_meant(db, view, name):
        text = f"Nothing indexed here has the id {name!r}. {hint}"
    return Target(document=name, lost_at="not_indexed", remedy=Remedy(text=text))


def _skipped(db: Db, view: View, name: str) -> Target | None:
    try:
        path = resolve_path(url2pathname(urlsplit(name).path) if name.startswith("file:/") else name)
    except ValueError:  # No file can have such a name.
        return None
    for source in visible_sources(db, view):
        keys = [prefix + name for prefix in ("", *view.prefixes)]
        if source.is_folder and path.is_relative_to(source.path):
            keys.append(id_within(source, path) or path.name)
        for key in keys:
            skipped = db.execute(
                "SELECT key, reason FROM skipped WHERE source = ? AND key IN (SELECT value FROM json_each(?))",
                (source.id, as_json(with_folders(key))),
            ).fetchone()
            if skipped and any(part.source == source.id and is_under(key, part.prefix) for part in view.scope):
                text = f"{skipped['key']} was skipped: {skipped['reason']}."
                if source.is_folder and skipped["reason"].startswith("hidden") and "/.git/" not in f"/{key.lower()}/":
                    text += f" The line !{skipped['key']} in .whyrankignore brings it in."
                return Target(document=key, source=source.name, lost_at="skipped", remedy=Remedy(text=text))
    return None
