import json
import os
import subprocess

import pytest

from ray_nodes import ON_LOOPBACK, kill_with_children, two_nodes
from servers import free_ports
from support import MODEL, WHYRANK, catalog_rows, prose, wait_until, whyrank, write_files
from whyrank.stores.vector_copy import VectorCopy


def contents(index):
    """All that a search can see, free of the order in which it was stored."""
    rows = catalog_rows(
        index,
        "SELECT key, d.title, metadata, public_id, start, context, text, slot"
        " FROM passages JOIN documents AS d ON d.id = document ORDER BY key, start",
    )
    vectors = VectorCopy(index / "vectors-1", 384).matrix().rows([row[-1] for row in rows])
    return [row[:-1] for row in rows], vectors.tobytes(), catalog_rows(index, "SELECT key, reason FROM skipped")


def embedded(index):
    return catalog_rows(index, "SELECT (SELECT count(*) FROM slots) - (SELECT count(*) FROM vector_queue)")[0][0]


@pytest.mark.slow
def test_two_nodes_build_what_one_machine_does_though_a_worker_and_a_node_are_killed(open_engine, tmp_path):
    pytest.importorskip("ray")
    files = {f"{n}.html": f"<title>Page {n}</title><p>{prose(n, 150)}</p>" for n in range(400)}
    files |= {f"{n}.md": prose(-n, 150) for n in range(1, 600)} | {"broken.pdf": b"%PDF-1.4 nothing"}
    folder, index = write_files(tmp_path / "files", files), tmp_path / "spread"
    with open_engine(tmp_path / "local") as local:
        expected = local.ingest(folder)

    with two_nodes() as (address, (head, other)):
        command = [*WHYRANK, "ingest", folder, "--index", index, "--model", MODEL, "--ray", address, "--json"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, env=os.environ | ON_LOOPBACK, **pipes) as ingest:
            try:
                parsers = wait_until(lambda: other.workers("whyrank.worker") + head.workers("whyrank.worker"))
                parsers[0].parent().kill()
                wait_until(lambda: all(list(node.home.glob("cache/received/*/spec.json")) for node in (head, other)))
                wait_until(lambda: embedded(index))
                head.workers("ray::MapWorker")[0].kill()
                before = embedded(index)
                wait_until(lambda: embedded(index) > before)
                kill_with_children(other.raylet)
                assert embedded(index) < 999
                printed, complaints = ingest.communicate(timeout=600)
            finally:
                ingest.kill()
    assert ingest.returncode == 0, complaints
    assert json.loads(printed) | {"job": ""} == expected | {"job": ""}
    assert contents(index) == contents(tmp_path / "local")
    for mode in ("keyword", "vector"):  # Ties go in the order of arrival.
        spread, local = (
            open_engine(each).search("page 7 by the river", mode=mode) for each in (index, tmp_path / "local")
        )
        assert [hit["score"] for hit in spread["results"]] == [hit["score"] for hit in local["results"]]


@pytest.mark.parametrize("address", ["local", "ray://127.0.0.1:10001", "127.0.0.1:99999", "closed"])
def test_a_wrong_address_is_refused_at_once_and_adds_nothing(index, handbook, address):
    is_closed = address == "closed"
    done = whyrank(
        "ingest", handbook, "--index", index, "--ray", f"127.0.0.1:{free_ports(1)[0]}" if is_closed else address
    )
    assert ("No Ray cluster answers" if is_closed else "Give its head's HOST:PORT") in done.stderr
    assert done.returncode and catalog_rows(index, "SELECT * FROM sources") == []
