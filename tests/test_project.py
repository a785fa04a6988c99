"""The layout, the packaging and the docs."""

import re
import subprocess
import sys
import zipfile

import pytest

from support import ROOT
from whyrank.cli.parser import build_parser
from whyrank.config import load_config
from whyrank.tools.definitions import DEFINITIONS

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def page(name):
    return (ROOT / "docs" / name).read_text("utf-8")


def example(name, language):
    return re.search(rf"```{language}\n(.*?)```", page(name), re.DOTALL)[1]


def test_neither_root_of_the_namespace_is_a_package():
    assert [(ROOT / root / "whyrank").is_dir() for root in ("server", "connectors")] == [True, True]
    assert list(ROOT.glob("*/whyrank/__init__.py")) == []


def test_every_tool_argument_is_documented():
    sections = dict(re.findall(r"^## (\w+)\n(.*?)(?=^## |\Z)", page("tools.md"), re.DOTALL | re.MULTILINE))
    for tool in DEFINITIONS:
        text = sections[tool.name] + sections["search"] * (tool.name == "explain_ranking")
        assert [name for name in tool.arguments.model_fields if f"`{name}`" not in text] == []


def test_every_command_and_flag_is_documented():
    of_tools = {"--" + name.replace("_", "-") for tool in DEFINITIONS for name in tool.arguments.model_fields}
    for name, command in build_parser()[1].items():
        assert f"`whyrank {name}" in page("command-line.md")
        flags = set(re.findall(r"--[a-z-]+", command.format_usage())) - of_tools
        assert [flag for flag in flags if f"`{flag}" not in page("command-line.md") + page("evaluation.md")] == []


@pytest.mark.parametrize("file", PAGES, ids=lambda file: file.name)
def test_links_in_the_docs_lead_somewhere(file):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", file.read_text("utf-8")):
        text = (file.parent / path if path else file).read_text("utf-8")
        headings = re.findall(r"^#+ (.*)", text.lower(), re.MULTILINE)
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


def test_the_python_example_runs(tmp_path):
    command = [sys.executable, "-c", example("python-api.md", "python")]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout == "refunds {'vector': 1}\n"


def test_the_config_example_loads(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "whyrank.toml").write_text(example("sources.md", "toml"))
    assert load_config(tmp_path / "whyrank.toml").sources["handbook"].path == str(tmp_path / "handbook")


@pytest.mark.slow
def test_the_wheel_holds_both_roots_under_one_name(tmp_path):
    subprocess.run([sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", tmp_path, ROOT], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    files = (file for root in ("server", "connectors") for file in (ROOT / root).rglob("*") if file.is_file())
    assert packed == {"/".join(file.relative_to(ROOT).parts[1:]) for file in files if file.suffix != ".pyc"}
