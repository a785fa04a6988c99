"""Past a limit comes a clear refusal, and memory does not grow with use."""

import subprocess
import sys

import pytest

import oversized
from support import MODEL, ROOT

pytestmark = pytest.mark.slow

TWICE = """
import sys, psutil
from support import inline, prose
from whyrank.engine import Engine

with Engine(sys.argv[1], model=sys.argv[2]) as engine:
    for turn in range(2):
        job = engine.ingest(documents=inline({f"{n}": prose(f"{turn} {n}", 300 + n % 300) for n in range(500)}))
        assert job["state"] == "done"
        engine.forget(source="inline")  # So that the upkeep is over too.
        print(psutil.Process().memory_info().rss)
"""


@pytest.fixture(scope="module")
def site():
    with oversized.endless_site() as url:
        yield url


@pytest.mark.parametrize("name", oversized.PAST)
def test_input_past_a_limit_is_refused_with_the_limit(site, name):
    make, message = oversized.PAST[name]
    said = oversized.tried(make, site).said
    assert message in said and "Traceback" not in said


@pytest.mark.parametrize("name", oversized.READ_ANYWAY)
def test_a_deeply_nested_text_is_read_as_text(name):
    said = oversized.tried(oversized.read_file, name, oversized.READ_ANYWAY[name]()).said
    assert name in said and "walnut" in said


def test_memory_does_not_grow_when_500_long_texts_are_ingested_again(index):
    printed = subprocess.check_output([sys.executable, "-c", TWICE, index, MODEL], cwd=ROOT / "tests")
    first, second = map(int, printed.split())
    assert second < 1.1 * first
