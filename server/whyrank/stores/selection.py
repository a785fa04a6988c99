"""Scopes, permissions and filters as SQL over `documents AS d`. This is the only place where they are decided."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from whyrank.access import Caller, Part, Scope, View
from whyrank.filters import Condition
from whyrank.records import Source
from whyrank.stores.catalog import Db, as_json


class Sql(NamedTuple):
    text: str
    parameters: tuple[object, ...] = ()


def view_of(
    db: Db, caller: Caller, sources: Mapping[int, Source], scope: Scope, shared: Mapping[int, tuple[str, ...]]
) -> View:
    """A reader sees a source as its writer, as one of its readers, or through a document that names them.

    `shared` has the readers of each source that is open to any.
    """
    audiences: dict[int, list[int]] = {}
    if not caller.is_owner:
        own = [id_ for id_, source in sources.items() if source.writer == caller.name]
        inherited = [id_ for id_, readers in shared.items() if readers and caller.is_among(readers)]
        audiences = {id_: [] for id_ in sorted(own + inherited)}
        for source, audience in db.execute(
            "SELECT source, id FROM audiences WHERE source IN (SELECT value FROM json_each(?))"
            " UNION SELECT source, id FROM audiences"
            " WHERE source IN (SELECT value FROM json_each(?)) AND readers = 'null'"
            " UNION SELECT source, id FROM audiences WHERE id IN"
            " (SELECT audience FROM readers WHERE reader IN (SELECT value FROM json_each(?))) ORDER BY 1, 2",
            (as_json(own), as_json(inherited), as_json(caller.principals)),
        ):
            audiences.setdefault(source, []).append(audience)
        scope = tuple(part for part in scope if part.source in audiences and part.source in shared)
    seen = [sources[id_] for id_ in {part.source for part in scope}]
    names = Counter(source.name for source in seen)
    namesakes = frozenset(source.id for source in seen if source.writer and names[source.name] > 1)
    foreign = frozenset(source.id for source in seen if source.writer not in ("", caller.writer))
    return View(caller, scope, tuple((source, tuple(ids)) for source, ids in audiences.items()), namesakes, foreign)


def in_view(view: View) -> Sql:
    if view.caller.is_owner:
        return in_scope(view.scope)
    return all_of([in_scope(view.scope), readable(view)])


def readable(view: View) -> Sql:
    """For a reader. It says as much as `in_view` where their scope is whole sources."""
    return Sql("d.audience IN (SELECT value FROM json_each(?))", (as_json(view.readable),))


def in_scope(scope: Scope) -> Sql:
    """Needs only `d.source` and `d.key`, so it also serves the other tables that have them."""
    whole = ", ".join(str(part.source) for part in scope if part.is_whole)
    return _any_of([Sql(f"d.source IN ({whole})"), *(_in_part(part) for part in scope if not part.is_whole)])


def meeting(conditions: Sequence[Condition], prefixes: Sequence[str]) -> Sql:
    """All must hold, but several `=` on one field mean any of them."""
    groups: dict[object, list[Condition]] = {}
    for condition in conditions:
        groups.setdefault(condition.field if condition.operator == "=" else condition, []).append(condition)
    clauses = []
    for group in groups.values():
        test = _any_of([_comparison(form) for condition in group for form in condition.with_prefixes(prefixes)])
        field, having = group[0].field, "SELECT document FROM fields WHERE name = ?"
        ways = [Sql(f"d.id IN ({having} AND {test.text})", (field, *test.parameters))]
        ways += [Sql(f"d.id NOT IN ({having})", (field,))] * any(condition.is_of_absence for condition in group)
        holds = _any_of(ways)
        clauses.append(Sql(f"NOT {holds.text}", holds.parameters) if group[0].operator.startswith("!") else holds)
    return all_of(clauses)


def all_of(clauses: Iterable[Sql]) -> Sql:
    return _joined([Sql("1"), *clauses], "AND")


def _any_of(clauses: list[Sql]) -> Sql:
    return _joined(clauses, "OR")


def _joined(clauses: list[Sql], operator: str) -> Sql:
    """As a balanced tree, since SQLite limits an expression's depth."""
    if len(clauses) == 1:
        return Sql(f"({clauses[0].text})", clauses[0].parameters)
    left, right = _joined(clauses[: len(clauses) // 2], operator), _joined(clauses[len(clauses) // 2 :], operator)
    return Sql(f"({left.text} {operator} {right.text})", left.parameters + right.parameters)


def _in_part(part: Part) -> Sql:
    clauses = [Sql(f"d.source = {part.source}")]
    if prefix := part.prefix:  # "0" is the character after "/".
        clauses.append(
            Sql("d.key >= ? AND d.key < ? AND (d.key = ? OR d.key >= ?)", (prefix, prefix + "0", prefix, prefix + "/"))
        )
    if part.exclusion:
        clauses.append(Sql("NOT is_excluded(?, d.key)", (part.exclusion.to_json(),)))
    return _joined(clauses, "AND")


def _comparison(condition: Condition) -> Sql:
    """For `!=` and `!~`, what must not hold."""
    operator, value = condition.operator, condition.value
    if condition.is_glob:
        return Sql("matches_glob(?, text)", (value.text,))
    is_equality = operator in ("=", "!=")
    if period := condition.period:
        start, end = period
        if is_equality:
            return Sql("(instant >= ? AND instant < ?) OR text = ?", (start, end, value.text))
        return Sql("instant >= ?" if ">" in operator else "instant < ?", (start if operator in (">=", "<") else end,))
    if value.number is None:
        return Sql(f"text {'=' if is_equality else operator} ?", (value.text,))
    if is_equality:
        # Past 2**53 a float stands for several integers, such as ids, so only the text can tell.
        return Sql("text = ? OR (is_number AND number = ? AND abs(number) < 9e15)", (value.text, value.number))
    return Sql(f"number {operator} ?", (value.number,))
