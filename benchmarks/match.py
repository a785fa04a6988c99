"""`match` for each collection's own queries, and for the other collections' queries as foreign questions."""

from collections import Counter

from common import command_line, header, opened, row

FOREIGN_A_COLLECTION = 50


def shares(engine, queries):
    counts = Counter(engine.search(query)["match"] for query in queries)
    return [f"{counts[match] / len(queries):.1%}" for match in ("strong", "none")]


def main():
    parser = command_line(__doc__)
    parser.add_argument("--family", action="append", default=[], help="those whose names start so share their subjects")
    arguments = parser.parse_args()
    family = {f: next(filter(f.name.startswith, arguments.family), f.name) for f in arguments.collections}
    samples = {}
    for folder in family:
        with opened(folder, arguments.model, FOREIGN_A_COLLECTION) as (_, _, judged):
            samples[folder] = [query.text for query in judged.queries.values()]
    header("Collection", "Own: strong", "Own: none", "Foreign: strong", "Foreign: none")
    for folder in family:
        foreign = {query for other in family if family[other] != family[folder] for query in samples[other]}
        with opened(folder, arguments.model, arguments.sample) as (engine, _, judged):
            row(
                folder.name,
                *shares(engine, [query.text for query in judged.queries.values()]),
                *shares(engine, foreign),
            )


if __name__ == "__main__":
    main()
