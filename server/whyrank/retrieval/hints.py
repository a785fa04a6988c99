"""The next step after a search that found nothing."""

from whyrank.access import View
from whyrank.arguments import SearchArguments
from whyrank.retrieval.candidates import Candidates
from whyrank.retrieval.choice import Choice
from whyrank.retrieval.fields import common_values, on_known_fields
from whyrank.stores.catalog import Db
from whyrank.stores.selection import in_scope

VALUES_SHOWN = 5
LONGEST_VALUE = 40


def no_match_hint(candidates: Candidates, arguments: SearchArguments, choice: Choice) -> str:
    db, view = candidates.db, candidates.view
    if not len(candidates.allowed.rows) and not arguments.where and any(part.is_live for part in view.scope):
        return "Nothing came back." + " A live source may have to be named in `sources`." * (not arguments.sources)
    if not len(candidates.background.rows):
        return _empty_view(db, view)
    if not len(candidates.allowed.rows):
        hint = "No document passes the filters."
        for field in list(dict.fromkeys(each.field for each in on_known_fields(db, view, arguments.where)))[:3]:
            values = [value[:LONGEST_VALUE] for value in common_values(db, view, field, VALUES_SHOWN)]
            hint += f" Values of {field} include: {'; '.join(values) or 'none'}."
        return hint
    if choice.hits:
        return "Nothing fits the query well. These are only the nearest passages."
    if arguments.mode == "vector":
        return "No passage here has its vector yet. Try mode keyword."
    return "No passage holds these words. Try others" + (", or mode hybrid." if arguments.mode == "keyword" else ".")


def _empty_view(db: Db, view: View) -> str:
    if not view.caller.is_owner:
        return "There is nothing here that you may read. Ask whoever runs this server for access."
    if not view.scope:
        return "Nothing is in view. Name a folder to search, or ingest one to have it searched without naming it."
    scope = in_scope(view.scope)
    skipped = db.execute(f"SELECT key, reason FROM skipped AS d WHERE {scope.text}", scope.parameters).fetchone()
    example = f" {skipped['key']} was skipped: {skipped['reason']}." if skipped else ""
    return f"Nothing is indexed here yet.{example}"
