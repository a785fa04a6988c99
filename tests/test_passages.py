import random

import pytest

from support import prose
from whyrank.chunking.passages import split
from whyrank.records import Document


def passages(text, format="markdown", tokens=512, **fields):
    return split(Document("notes/file.ext", text, format=format, **fields), tokens).passages


def outline(text, **options):
    return [(passage.title, passage.first_line, passage.last_line) for passage in passages(text, **options)]


def test_markdown_passages_know_their_trail_and_lines():
    text = "# Guide\n\nIntro.\n\n## Install\n### On `Linux`\n\nUse apt.\n\n\n## [Usage](u.md) ##\n\nRun it.\n"
    assert outline(text) == [("Guide", 1, 3), ("Guide > Install > On Linux", 5, 8), ("Guide > Usage", 11, 13)]
    assert [passage.context for passage in passages(text)] == ["", "Guide", "Guide"]


def test_comments_in_code_blocks_and_front_matter_are_not_headings():
    text = "---\nauthor: x\n---\n# Real\n\n````sh\n# comment\n```\n# still code\n````\n\n#hashtag\n\n- item\n---\n"
    assert outline(text) == [("Real", 1, 15)]


def test_underlined_headings_take_their_levels_from_their_order():
    text = (
        "*****\nJSON\n*****\n\nIntro.\n\n:mod:`Usage`\n------------\n\nText.\n\nDetail\n^^^^^^\n\nMore.\n\n----\n\nEnd."
    )
    assert outline(text, format="text") == [("JSON", 1, 5), ("JSON > Usage", 7, 10), ("JSON > Usage > Detail", 12, 19)]


def test_the_title_is_the_given_one_else_the_sole_top_heading_else_the_file_name():
    assert outline("# One\n\na", title="Given") == [("Given > One", 1, 3)]
    assert [title for title, *_ in outline("# One\n\na\n\n# Two\n\nb")] == ["file.ext > One", "file.ext > Two"]
    assert outline("---\ntitle: 'Front'\n---\n\nIntro.\n\n## Setup\nb") == [("Front", 1, 5), ("Front > Setup", 7, 8)]
    assert outline("Intro.\n\n## Setup\nb") == [("file.ext", 1, 1), ("file.ext > Setup", 3, 4)]
    assert outline("# a comment\nx = 1", format="code") == [("file.ext", 1, 2)]


def test_a_long_section_is_cut_between_paragraphs():
    paragraphs = [prose(seed, 60) for seed in range(30)]
    cut = passages("# Long\n\n" + "\n\n".join(paragraphs))
    assert len(cut) > 5
    assert [part for passage in cut for part in passage.text.strip().split("\n\n")] == ["# Long", *paragraphs]
    assert {passage.title for passage in cut} == {"Long"}


@pytest.mark.parametrize("format", ["markdown", "text", "code"])
@pytest.mark.parametrize("seed", range(12))
def test_passages_tile_the_text_within_the_size_and_with_the_right_lines(format, seed):
    generator = random.Random(seed)
    pieces = ["\n", "\n\n", "\n## Part\n", "\nName\n====\n", "\n```\n", "    ", "é" * 7, "x" * 400, "- item\n"]
    text = "".join(generator.choice([*pieces, prose(n, generator.randint(1, 80))]) for n in range(30 * seed + 1)) + "."
    cut, lines = passages(text, format, tokens=64), text.split("\n")
    assert "".join(passage.text for passage in cut) == text
    for passage in cut:
        assert text.startswith(passage.text, passage.start)
        assert 0 < len(passage.text.strip()) <= 64 * 4
        assert passage.text.strip() in "\n".join(lines[passage.first_line - 1 : passage.last_line])
        assert passage.text.strip().count("\n") == passage.last_line - passage.first_line


def test_text_without_spaces_gets_passages_of_about_the_same_number_of_tokens():
    lengths = [len(passage.text) for passage in passages("明天讨论部署方案。" * 1000)]
    assert 400 < max(lengths) <= 700


def test_a_form_feed_ends_a_passage_unless_that_leaves_a_blank_one():
    text = "\fOne.\n\f\n\fTwo.\fThree.\f\n"
    passages = split(Document("a", text), 512).passages
    assert [passage.text for passage in passages] == ["\fOne.\n\f", "\n\fTwo.\f", "Three.\f\n"]


@pytest.mark.parametrize(
    ("name", "around", "definition", "trail"),
    [
        (
            "a.py",
            "class Box:\n%s",
            "    # About it.\n    @cached\n    def NAME(self):\n        return 'BODY'\n",
            "Box > ",
        ),
        ("a.js", "import x from 'x';\n%s", "// About it.\nexport const NAME = () => {\n  return 'BODY';\n};\n", ""),
        (
            "a.ts",
            "export class Box {\n%s}\n",
            "  // About it.\n  NAME(): string {\n    return 'BODY';\n  }\n",
            "Box > ",
        ),
        ("a.tsx", "%s", "// About it.\nfunction NAME() {\n  return <p>BODY</p>;\n}\n", ""),
        ("a.go", "package a\n%s", '// About it.\nfunc NAME() string {\n\treturn "BODY"\n}\n', ""),
        ("a.rs", "impl Box {\n%s}\n", '/// About it.\n#[inline]\nfn NAME() -> &str {\n    "BODY"\n}\n', "Box > "),
        (
            "a.java",
            "class Box {\n%s}\n",
            '/** About it. */\n@Override\nString NAME() {\n  return "BODY";\n}\n',
            "Box > ",
        ),
        ("a.c", "#ifdef X\n%s#endif\n", '/* About it. */\nstatic char *NAME(int n)\n{\n  return "BODY";\n}\n', ""),
        (
            "a.cpp",
            "namespace Box {\n%s}\n",
            '// About it.\ntemplate <class T>\nT &NAME() {\n  return "BODY";\n}\n',
            "Box > ",
        ),
        ("a.cs", "class Box {\n%s}\n", '/// About it.\npublic string NAME() {\n  return "BODY";\n}\n', "Box > "),
        ("a.rb", "class Box\n%send\n", "  # About it.\n  def NAME\n    'BODY'\n  end\n", "Box > "),
        ("a.php", "<?php\n%s", "/** About it. */\nfunction NAME() {\n  return 'BODY';\n}\n", ""),
    ],
)
def test_code_is_split_at_its_definitions_with_their_comments(name, around, definition, trail):
    texts = [definition.replace("NAME", f"step{n}").replace("BODY", "é" + prose(n, 110)) for n in range(4)]
    cut = split(Document(name, around % "\n".join(texts), format="code"), 512).passages
    assert "".join(passage.text for passage in cut) == around % "\n".join(texts)
    assert [text in passage.text for text, passage in zip(texts, cut, strict=True)] == [True] * 4
    assert (cut[2].title, cut[2].context, cut[2].text.strip()) == (
        f"{name} > {trail}step2",
        trail[:-3],
        texts[2].strip(),
    )


def test_short_definitions_stay_together_and_a_long_one_lends_its_name():
    long = "def long():\n" + "".join(f"    line = '{prose(n, 8)}'\n" for n in range(60))
    cut = split(Document("a.py", f"import os\n\ndef a(): pass\n\ndef b(): pass\n\n{long}", format="code"), 512).passages
    assert [(passage.title, passage.context) for passage in cut[:3]] == [
        ("a.py > a, b", ""),
        ("a.py > long", ""),
        ("a.py > long", "long"),
    ]


def test_a_passage_holds_at_most_six_definitions_and_names_them_all():
    cut = split(
        Document("a.py", "".join(f"def {name}(): pass\n\n" for name in "abcdefgh"), format="code"), 512
    ).passages
    assert [passage.title for passage in cut] == ["a.py > a, b, c, d, e, f", "a.py > g, h"]


@pytest.mark.parametrize("seed", range(20))
def test_broken_code_still_tiles(seed):
    generator = random.Random(seed)
    pieces = [
        "def f():",
        "class C {",
        "}",
        "\n",
        "\n    ",
        "// é\n",
        "'",
        "fn g() {",
        "(",
        prose(seed, 40),
        "function h() {}",
    ]
    text = "".join(generator.choices(pieces, k=200)) + "x"
    cut = split(Document(f"a.{generator.choice(['py', 'js', 'rs', 'cpp', 'rb'])}", text, format="code"), 64).passages
    assert "".join(passage.text for passage in cut) == text and all(passage.text.strip() for passage in cut)


def test_code_that_crashes_its_grammar_is_still_split():
    text = "x = <<" + "A" * 1019 + "\nb\n"
    assert [passage.text for passage in split(Document("a.rb", text, format="code"), 512).passages] == [text]


@pytest.mark.parametrize(
    ("name", "text", "title"),
    [
        ("a.js", "exports.load = function () {};", "exports.load"),
        ("a.jsx", "export const Card = memo(() => null);", "Card"),
        ("a.js", "export default function () {}", "default"),
        ("a.go", "package a\nfunc (c *Cart) Total() {}", "Cart.Total"),
        ("a.rb", "private def total\nend", "total"),
    ],
)
def test_definitions_of_other_shapes_have_names(name, text, title):
    assert split(Document(name, text, format="code"), 512).passages[0].title == f"{name} > {title}"
