"""The manual's shell commands, run as they stand, apart from their ports and absolute paths."""

import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from conftest import HANDBOOK
from servers import free_ports, program
from support import MODEL, PAGES, write_files

pytestmark = pytest.mark.slow

RUN_ELSEWHERE = re.compile(r" -m venv|pip install|benchmarks/|tests/|--ray |^claude ")
"""By .ci/run, by hand, or by test_cluster.py. The last is another maker's program."""
QUESTIONS = "query,document\nmoney back,billing/refunds.md\nrolling back,ops/deploy.md\ntomato sauce,kitchen.txt\n"


def commands(page):
    blocks = re.findall(r"```sh\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    return [line for block in blocks for line in block.splitlines() if not RUN_ELSEWHERE.search(line)]


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=os.path.basename)
def test_the_commands_of_each_page_work(page, tmp_path):
    for folder in ("notes", "handbook"):
        write_files(tmp_path / folder, HANDBOOK)
    write_files(tmp_path, {"questions.csv": QUESTIONS, "team.toml": ""})
    program("curl", "any package manager")
    (port,) = free_ports(1)
    env = os.environ | {
        "HOME": str(tmp_path),
        "HF_HOME": os.environ.get("HF_HOME", str(Path.home() / ".cache" / "huggingface")),
        "XDG_DATA_HOME": str(tmp_path / "data"),
        "PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]),
        "WHYRANK_MODEL": MODEL,
        "WHYRANK_RERANKER": "cross-encoder/ms-marco-MiniLM-L6-v2",
        "BROWSER": "true",
    }
    options = {"cwd": tmp_path, "env": env, "encoding": "utf-8", "stdout": subprocess.PIPE}
    subprocess.run(["whyrank", "ingest", "notes", "--index", "team-index"], check=True, **options)
    with ExitStack() as servers:
        for line in commands(page):
            line = re.sub(r"[\d.]+:8000", f"127.0.0.1:{port}", line.removeprefix(".venv/bin/"))
            line = re.sub(r"/(?:backups|srv)/", "~/", line)
            if shlex.split(line)[1] in ("serve", "ui"):
                server = servers.enter_context(
                    subprocess.Popen(["bash", "-c", line], stderr=subprocess.STDOUT, **options)
                )
                servers.callback(server.terminate)
                assert re.match("Serving MCP|Each link", server.stdout.readline())
                continue
            printed = subprocess.run(["bash", "-c", line], check=True, **options).stdout
            assert '"results"' in printed if line.startswith("curl") else printed
            if "token add" in line:
                env["TOKEN"] = printed.strip()
