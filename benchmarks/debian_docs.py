"""Real text that nothing was tuned to, from Debian's linux-doc, postgresql-doc and python3-doc, and queries from it."""

import random
import re
import shutil
import sys
from pathlib import Path

DOCS = Path("/usr/share/doc")
PLACES = {
    "linux": "linux-doc-*/html/_sources",
    "postgresql": "postgresql-doc-*/html",
    "python": "python3/html/_sources",
    "python-html": "python3/html/library",
}
HEADING = re.compile(r"^([A-Za-z][\w ,/()-]{12,60})\n[=~^-]{12,}$", re.MULTILINE)
SENTENCE = re.compile(r"(?<=\. )[A-Z][a-z]+(?: [\w,()-]+){7,19}\.")


def files_of(place):
    folder = next(DOCS.glob(PLACES[place]), None) or sys.exit("Install linux-doc, postgresql-doc and python3-doc.")
    files = sorted(file for file in folder.rglob("*") if file.suffix in (".txt", ".html"))
    return {Path(place) / file.relative_to(folder): file for file in files}


def copy_to(folder, count):
    """A fair sample, or all of the first three and as many of the last as make up the count."""
    files = files_of("linux") | files_of("postgresql") | files_of("python")
    if count < len(files):
        files = dict(random.Random(0).sample(sorted(files.items()), count))
    else:
        extra = sorted(files_of("python-html").items(), key=lambda item: item[1].stat().st_size)
        files |= extra[: count - len(files)]
    if not folder.exists():
        for name, file in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, folder / name)
    return folder


class Queries:
    """None is handed out twice."""

    def __init__(self):
        files = [*files_of("linux").values(), *files_of("python").values()]
        texts = [file.read_text("utf-8") for file in files if "translations" not in file.parts]
        self._chance = random.Random(1)
        self._headings = self._shuffled(heading for text in texts for heading in HEADING.findall(text))
        self._sentences = self._shuffled(found for text in texts for found in SENTENCE.findall(" ".join(text.split())))
        self._pages = self._shuffled(text[1000:5000] for text in texts if len(text) > 5000)

    def usual(self):
        """As often a heading as a sentence of 8 to 20 words."""
        return self._chance.choice([self._headings, self._sentences]).pop()

    def pasted(self):
        """Of 4,000 characters."""
        return self._pages.pop()

    def _shuffled(self, texts):
        texts = sorted(set(texts))
        self._chance.shuffle(texts)
        return texts
