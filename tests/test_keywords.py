import random
import unicodedata

import bm25s
import pytest

from support import MODEL, WORDS, by_keyword, found, inline
from whyrank.analysis.query import parse_query
from whyrank.analysis.terms import index_terms
from whyrank.engine import Engine

SHA = "a94a8fe5ccb19ba61c4c0873d391e987982fbbd3"
TEXTS = {
    "snake": "The settings screen calls load_user_prefs once at start-up and then keeps the result in a small cache.",
    "snake-words": "Load user prefs: each user can load prefs.",
    "camel": "const node = document.getElementById(name);",
    "path": "The resolver lives in /srv/app/src/net/dns.py:42 and is rarely changed.",
    "path-words": "The dns py bindings are in src, next to net.",
    "version": "We pinned the interpreter at 3.12.1 for now.",
    "version-other": "We pinned the interpreter at 3.1.12 for now.",
    "version-prefixed": "Tagged v7.40.2 on Friday.",
    "date": "The outage began 2026-10-01T09:30 in Dublin.",
    "date-other": "The outage began 2026-01-10 in Dublin.",
    "order": "Order #A1932 was shipped twice.",
    "order-other": "A 1932 film was shipped twice.",
    "error": "The browser shows ERR_CONN_RESET, and the driver 0x80070005.",
    "hash": f"Reverted in {SHA} after review.",
    "brand": "Our code is hosted on GitHub and stored in postgresql.",
    "cpp": "The engine is written in C++ throughout.",
    "c": "The driver is written in C throughout.",
    "accents": "We met at the Café Zürich with Søren.",
    "english": "The committee was running two studies.",
    "german": "Die alten Häuser in der Straße wurden im vergangenen Jahr verkauft.",
    "french": "Les nouvelles méthodes ont été développées par les équipes de recherche.",
    "spanish": "Los niños estaban cantando canciones en el parque de la ciudad.",
    "russian": "Мы купили новые книги для библиотеки.",
    "greek": "Οι δρόμοι της πόλης είναι στενοί.",
    "chinese": "明天讨论部署方案，别忘了喂猫。",
    "japanese": "東京でサーバーの設定を変更しました。",
    "korean": "회의는 서울에서 열립니다. 집에서 일합니다.",
    "thai": "พรุ่งนี้เราจะไปโรงเรียนด้วยกัน",
    "hindi": "लड़कियों ने पुस्तकालय में किताबें पढ़ीं।",
    "mixed": "使用Kubernetes集群",
    "phrase": "A red wine from the south, served cold.",
    "phrase-words": "Wine, wine, red and red.",
    "short": "Call the plumber!!",
    "command": "Running mkdir fails on a disk that is read-only.",
    "filler": "To be or not to be",
    "signs": "Our R&D team runs (.NET) builds in $HOME/bin with `--force`, tags them #todo and tells @kit.",
    "signs-words": "Force the net home: a todo for kit, kit and R D. Net force, home todo.",
    "address": "The printer is at 192.168.1.10:631, job /jobs/550e8400-e29b-41d4-a716-446655440000/log.",
    "address-other": "It was 192.168.10.1 and 550e8400-e29b-41d4-a716-446655440001.",
    "emoji": "Shipped🎉 👍🏽",
    "typeset": "ZYLO™ treats COVID\u201119 in ward ٧٣.",
}


@pytest.fixture(scope="module")
def texts(tmp_path_factory):
    with Engine(tmp_path_factory.mktemp("keywords"), model=MODEL) as engine:
        engine.ingest(documents=[{"id": f"n{n}", "text": text} for n, text in enumerate(TEXTS.values())])
        yield engine


def names(documents):
    return [list(TEXTS)[int(document[1:])] for document in documents]


@pytest.mark.parametrize("mode", ["keyword", "hybrid"])
@pytest.mark.parametrize(
    ("query", "first", "also"),
    [
        ("load_user_prefs", "snake", "snake-words"),
        ("load user prefs", "snake-words", "snake"),
        ("src/net/dns.py", "path", "path-words"),
        ("dns.py", "path", "path-words"),
        ("3.12.1", "version", "version-other"),
        ("3.1.12", "version-other", "version"),
        ("2026-10-01", "date", "date-other"),
        ("#A1932", "order", "order-other"),
        ("C++", "cpp", "c"),
        ('"red wine"', "phrase", "phrase-words"),
        *((name, "signs", "signs-words") for name in ("--force", ".net", "$HOME", "#todo", "@kit", "r&d")),
        ("192.168.1.10", "address", "address-other"),
        ("550e8400-e29b-41d4-a716-446655440000", "address", "address-other"),
        (SHA, "hash", "hash"),
    ],
)
def test_the_exact_form_ranks_first_and_its_words_also_hit(texts, mode, query, first, also):
    hits = names(found(texts, query, mode=mode))
    assert hits[0] == first
    assert also in hits


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("element by id", "camel"),
        ("getelementbyid", "camel"),
        ("get_element_by_id", "camel"),
        (r"src\net\dns.py", "path"),
        ("7.40.2", "version-prefixed"),
        ("a1932", "order"),
        ("err_conn_reset", "error"),
        ("0x80070005", "error"),
        (SHA[:7], "hash"),
        (SHA[:12].upper(), "hash"),
        ("github", "brand"),
        ("PostgreSQL", "brand"),
        ("cafe", "accents"),
        ("ZURICH", "accents"),
        ("soren", "accents"),
        (unicodedata.normalize("NFD", "Zürich"), "accents"),
        ("ｃａｆｅ", "accents"),
        ("committee's study", "english"),
        ("Haus", "german"),
        ("strasse", "german"),
        ("développer", "french"),
        ("developpees", "french"),
        ("cantar", "spanish"),
        ("книга", "russian"),
        ("δρομος", "greek"),
        ("部署", "chinese"),
        ("猫", "chinese"),
        ("サーバー", "japanese"),
        ("ｻｰﾊﾞｰ", "japanese"),
        ("서울", "korean"),
        ("집은", "korean"),
        ("โรงเรียน", "thai"),
        ("किताब", "hindi"),
        ("लड़की", "hindi"),
        ("kubernetes", "mixed"),
        ("plumber", "short"),
        ("to be", "filler"),
        ("🎉", "emoji"),
        ("👍", "emoji"),
        ("zylo", "typeset"),
        ("73", "typeset"),
        ("mkdir -p on a read-only disk", "command"),
    ],
)
def test_words_are_found_in_the_forms_that_people_type(texts, query, expected):
    assert names(by_keyword(texts, query))[0] == expected


@pytest.mark.parametrize(
    "query", ["save failed, code: {0}", 'who is "kit"?', "a AND", "(", '"', '""', "source:1", "*", "\\", "\0", "🙂"]
)
def test_no_query_is_a_syntax_error_and_none_excludes_anything(texts, query):
    assert len(found(texts, query)) == 5
    assert "short" in names(by_keyword(texts, f"{query} -plumber"))


def test_random_text_is_always_a_valid_query(texts):
    generator = random.Random(0)
    alphabet = "ab1 _-./:\"'()[]{}*?~^+#\\\n\t\u0301\u200d\u00adİßǅ部ーกั्ﷺ½🙂"
    for _ in range(300):
        query = "plumber " + "".join(generator.choices(alphabet, k=generator.randint(1, 30)))
        assert texts.explain_ranking(query, mode="keyword")["results"]
        assert all(term and not any(c in " \t\n" for c in term) for term in index_terms(query, "de"))


@pytest.mark.parametrize(
    ("text", "signed"),
    [
        ("使用--dry-run参数, --out=a.txt or -O2", ["--dry-run", "--out", "-o2"]),
        ("~/.config/x *.py @scope/name", [".config", ".py", "@scope"]),
        ("- wait...what--now f().then -5 $3 .5 #A1932 a@b.c x=1&b=2 q&lt;", []),
    ],
)
def test_only_a_sign_that_starts_a_name_counts(text, signed):
    asked = [clause.label for clause in parse_query(text, ["en"]) if clause.kind == "exact" and not clause.compound]
    assert asked == signed and set(signed) <= set(index_terms(text, "en"))


def test_a_hyphen_that_does_not_break_is_a_hyphen():
    assert index_terms("COVID\u201119", "en") == index_terms("COVID-19", "en")


def test_bm25_agrees_with_bm25s(engine):
    generator = random.Random(1)
    # Tantivy stores lengths above 40 roughly, and each passage also holds its id, as a word and as its heading.
    corpus = {"x" + word: generator.choices(WORDS[:15], k=generator.randint(3, 35)) for word in WORDS}
    engine.ingest(documents=inline({id_: " ".join(words) for id_, words in corpus.items()}))
    theirs = bm25s.BM25(k1=1.2, b=0.75, method="lucene")
    theirs.index([[id_, id_, *words] for id_, words in corpus.items()], show_progress=False)
    for _ in range(20):
        query = generator.sample(WORDS[:15], generator.randint(1, 4))
        hits = engine.search(" ".join(query), mode="keyword", limit=100, max_tokens=20_000)["results"]
        # Lucene leaves out the constant factor k1 + 1.
        expected = {id_: 2.2 * score for id_, score in zip(corpus, theirs.get_scores(query), strict=True) if score}
        assert {hit["document"]: hit["score"] for hit in hits} == pytest.approx(expected, rel=1e-4)


def test_deleted_documents_do_not_make_a_word_look_common(engine):
    engine.ingest(documents=inline({f"d{n}": f"walnut {word}" for n, word in enumerate(WORDS[:10])}))
    for n in range(1, 9):
        engine.forget(f"d{n}")
    (term,) = engine.explain_ranking("walnut")["query_terms"]
    assert (term["passages"], term["idf"]) == (2, pytest.approx(0.18232, abs=1e-5))


def test_a_file_is_found_by_its_path(indexed_handbook):
    assert by_keyword(indexed_handbook, "ops/prefs.py")[0] == "ops/prefs.py"


def test_highlights_cover_inflected_words_and_parts_of_unspaced_text(texts):
    text = "Running 明天讨论部署方案 in Häusern"
    assert [text[start:end] for start, end in texts.highlights("run 部署 Haus", text)][::2] == [
        "Running",
        "部署",
        "Häusern",
    ]
    assert texts.highlights("🎉", "Done🎉") == [(4, 5)]
