"""The next step after a search that found nothing, too little, or not what it named."""

from whyrank.access import View
from whyrank.analysis.terms import name_term
from whyrank.arguments import SearchArguments
from whyrank.retrieval.candidates import Candidates
from whyrank.retrieval.choice import Choice
from whyrank.retrieval.fields import common_values, field_holding, on_known_fields, path_meant
from whyrank.retrieval.lookup import only_sources
from whyrank.stores.catalog import Db
from whyrank.stores.selection import in_scope

VALUES_SHOWN = 5
LONGEST_VALUE = 40
MOST_WORDS_LOOKED_UP = 8


def no_match_hint(candidates: Candidates, arguments: SearchArguments, choice: Choice) -> str:
    db, view = candidates.db, candidates.view
    if not len(candidates.allowed.rows) and not arguments.where and any(part.is_live for part in view.scope):
        return "Nothing came back." + " A live source may have to be named in `sources`." * (not arguments.sources)
    if not len(candidates.background.rows):
        return _empty_view(db, view)
    if not len(candidates.allowed.rows):
        hint = "No document passes the filters."
        conditions, view = on_known_fields(db, view, arguments.where), only_sources(db, view, arguments.sources)
        for condition in [each for each in conditions if each.field == "path" and each.operator in ("=", "~")][:3]:
            if meant := path_meant(db, view, condition):
                return f"{hint} A path counts from its source's root, so try path~{meant}"
        globbed = [each.field for each in conditions if each.operator == "~"]
        if len(set(globbed)) < len(globbed):
            return f"{hint} Each `~` must hold. For either of two patterns, write them as one: {{a,b}}."
        for field in list(dict.fromkeys(each.field for each in conditions))[:3]:
            values = [value[:LONGEST_VALUE] for value in common_values(db, view, field, VALUES_SHOWN)]
            hint += f" Values of {field} include: {'; '.join(values) or 'none'}."
        return hint
    if choice.hits:
        return "Nothing fits the query well. These are only the nearest passages."
    if arguments.mode == "vector":
        return "No passage here has its vector yet. Try mode keyword."
    return "No passage holds these words. Try others" + (", or mode hybrid." if arguments.mode == "keyword" else ".")


def absent_name_hints(candidates: Candidates, arguments: SearchArguments) -> list[str]:
    """The hits for an identifier that exists nowhere share some of its words, and look like answers."""
    if arguments.mode == "vector" or not name_term(arguments.query):
        return []
    forms = [each for each in candidates.keyword.clauses if each.clause.kind != "word"]
    is_absent = forms and not any(each.passages for each in forms) and "heading" not in candidates.keyword.singled_out
    return ["No passage holds this name. These hits only resemble it."] if is_absent else []


def field_value_hints(candidates: Candidates, arguments: SearchArguments) -> list[str]:
    """Fields are not searched, so a customer's name may stand in many rows and in no passage."""
    words = [] if arguments.mode == "vector" else candidates.keyword.clauses
    absent = [each.clause.label for each in words if not each.passages and each.clause.kind != "phrase"]
    found = absent and field_holding(candidates.db, candidates.view, [arguments.query, *absent[:MOST_WORDS_LOOKED_UP]])
    if not found or any(found[0] in condition for condition in arguments.where):
        return []
    name, value = found[0], found[1][:LONGEST_VALUE]
    return [f"{value!r} is a value of the field {name}, and fields are not searched. Filter on it with `where`."]


def per_document_hints(arguments: SearchArguments, choice: Choice) -> list[str]:
    is_cut = len(choice.hits) < arguments.limit and "per_document" in choice.passed_over.values()
    return ["There are more passages in these documents; raise per_document."] if is_cut else []


def _empty_view(db: Db, view: View) -> str:
    if not view.caller.is_owner:
        return "There is nothing here that you may read. Ask whoever runs this server for access."
    if not view.scope:
        return "Nothing is in view. Name a folder to search, or ingest one to have it searched without naming it."
    scope = in_scope(view.scope)
    skipped = db.execute(f"SELECT key, reason FROM skipped AS d WHERE {scope.text}", scope.parameters).fetchone()
    example = f" {skipped['key']} was skipped: {skipped['reason']}." if skipped else ""
    return f"Nothing is indexed here yet.{example}"
