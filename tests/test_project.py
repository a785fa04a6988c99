"""The layout, the packaging and the docs."""

import os
import re
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import entry_points

import anyio
import pytest

from samples import packed, pdf
from support import MODEL, PAGES, ROOT, call, served, whyrank_json, write_files
from whyrank.cli.parser import build_parser
from whyrank.config import load_config
from whyrank.tools.definitions import DEFINITIONS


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
        text = (file.parent / path if path else file).read_text("utf-8", "replace")
        headings = re.findall(r"^#+ (.*)", text.lower(), re.MULTILINE)
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


@pytest.mark.slow
def test_the_python_example_runs(tmp_path):
    command = [sys.executable, "-c", example("python-api.md", "python")]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout == "refunds {'vector': 1}\n"


def test_the_config_example_loads(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "whyrank.toml").write_text(example("sources.md", "toml"))
    assert load_config(tmp_path / "whyrank.toml").sources["handbook"].path == str(tmp_path / "handbook")


def test_the_http_example_loads_and_every_key_is_documented(tmp_path):
    (tmp_path / "whyrank.toml").write_text(example("http.md", "toml"))
    settings = load_config(tmp_path / "whyrank.toml").http
    assert (settings.certificate, settings.oidc.writers) == (str(tmp_path / "search.crt"), ["group:editors"])
    assert [
        key for own in (settings, settings.oidc) for key in type(own).model_fields if key not in page("http.md")
    ] == []


def test_the_connectors_page_has_a_valid_config_for_each_type(tmp_path, monkeypatch):
    text = "\n".join(
        re.findall(r"```toml\n(\[sources.*?)```", page("connectors.md").partition("## Writing")[0], re.DOTALL)
    )
    for name in re.findall(r"\$\{(\w+)", text):
        monkeypatch.setenv(name, "value")
    (tmp_path / "whyrank.toml").write_text(text)
    types = {source.type for source in load_config(tmp_path / "whyrank.toml").sources.values()}
    assert types == {point.name for point in entry_points(group="whyrank.connectors")}


def test_the_example_connector_works_once_it_is_installed(tmp_path):
    """It also prints, and writes to descriptor 1, which must never reach an MCP client."""
    code, guide = example("connectors.md", "python"), page("connectors.md").partition("## Writing")[2]
    project, config = re.findall(r"```toml\n(.*?)```", guide, re.DOTALL)
    ((group, points),) = tomllib.loads(project)["project"]["entry-points"].items()
    ((name, target),) = points.items()
    noise = "\nimport os\nread = ZipConnector.read\n"
    noise += "ZipConnector.read = lambda *given: (print('a'), os.write(1, b'b'), read(*given))[2]"
    files = {
        target.partition(":")[0] + ".py": code,
        "example-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: example\nVersion: 1\n",
        "example-1.dist-info/entry_points.txt": f"[{group}]\n{name} = {target}\n",
        "whyrank.toml": f'deadline = "60s"\n{config}',
        "handbook.zip": packed({"a.md": "A walnut.", "b.pdf": pdf(["A zeppelin."]), "empty/": ""}),
    }
    write_files(tmp_path, files)
    flags = ["--config", tmp_path / "whyrank.toml", "--index", tmp_path / "index", "--model", MODEL]
    env = os.environ | {"PYTHONPATH": str(tmp_path)}
    assert len(code.splitlines()) < 50
    assert (whyrank_json("check", *flags, env=env)["ok"], whyrank_json("ingest", *flags, env=env)["added"]) == (True, 2)

    async def ask():
        async def note(message):
            strays.append(message)

        async with served(*flags, env=env, message_handler=note) as client:
            return await call(client, "search", query="zeppelin pepper", mode="keyword", max_age="0s")

    strays = []
    write_files(tmp_path, {"handbook.zip": packed({"a.md": "A pepper."}), next(iter(files)): code + noise})
    assert ([hit["text"] for hit in anyio.run(ask)["results"]], strays) == (["A pepper."], [])


@pytest.mark.slow
def test_the_wheel_holds_both_roots_under_one_name(tmp_path):
    subprocess.run([sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", tmp_path, ROOT], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    files = (file for root in ("server", "connectors") for file in (ROOT / root).rglob("*") if file.is_file())
    assert packed == {"/".join(file.relative_to(ROOT).parts[1:]) for file in files if file.suffix != ".pyc"}
