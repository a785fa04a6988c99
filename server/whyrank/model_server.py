"""The config's table [model_server]."""

from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from whyrank.arguments import Arguments, Name
from whyrank.http_settings import valid_url

SERVED = "server:"
"""Before the name of a model that an embedding server runs."""


def _base_url(text: str) -> str:
    if not text.lower().startswith(("http://", "https://")):
        raise ValueError("Write it like http://localhost:11434/v1")
    parts = urlsplit(valid_url(text))
    return parts._replace(path=parts.path.rstrip("/").removesuffix("/embeddings"), fragment="").geturl()


class ModelServer(Arguments):
    url: Annotated[Name, AfterValidator(_base_url)]
    model: Name
    api_key: Annotated[str, AfterValidator(str.strip), Field(pattern=r"^\s*[!-~]*\s*$")] = Field(default="", repr=False)
    query_prompt: str = ""
    document_prompt: str = ""
    window: int = Field(default=600, ge=16, le=100_000)
    batch_size: int = Field(default=32, ge=1, le=2048)
    requests_at_once: int = Field(default=4, ge=1, le=64)

    @property
    def name(self) -> str:
        return SERVED + self.model
