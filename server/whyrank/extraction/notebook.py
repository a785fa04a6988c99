"""Jupyter notebooks: their prose, their code, and the start of what it printed."""

import json
import re
from typing import Any

from whyrank.extraction.extracted import Content, Extracted
from whyrank.extraction.markup import fenced

LONGEST_OUTPUT = 2000
NOISE = re.compile(r"\x1b\[[0-9;]*[a-zA-Z]|data:[\w/+.-]+;base64,[\w+/=]+")


def read_notebook(content: Content) -> Extracted:
    blocks = []
    for cell in json.loads(content.data)["cells"]:
        source = "".join(cell.get("source", ""))
        blocks.append(source.strip() if cell["cell_type"] == "markdown" else fenced(source))
        blocks.append(fenced("".join(map(_printed, cell.get("outputs", ())))[:LONGEST_OUTPUT]))
    return Extracted(NOISE.sub("", "\n\n".join(filter(None, blocks))) + "\n")


def _printed(output: dict[str, Any]) -> str:
    if output.get("output_type") == "error":
        return f"{output.get('ename')}: {output.get('evalue')}\n"
    return "".join(output.get("text") or output.get("data", {}).get("text/plain", "")).rstrip() + "\n"
