"""The objects under a prefix of a bucket, on S3 or any store that speaks its protocol."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Self
from urllib.parse import quote

from pydantic import Field, model_validator

from whyrank.arguments import Name
from whyrank.connectors.http import seconds_to_wait
from whyrank.connectors.paths import PathSettings
from whyrank.left_out import reason_by_size
from whyrank.protocol import Connector, Context, Deleted, Entry, File, Found, Skipped, SourceError, require

CONNECT_SECONDS, SILENT_SECONDS = 10, 30
OF_ONE_OBJECT = ("AccessDenied", "InvalidObjectState", "InvalidRequest", "KMS.")
"""How such errors' codes start. The last two come from an object that is encrypted with a key of its own."""


class S3Settings(PathSettings):
    bucket: Annotated[str, Field(pattern=r"^[\w.-]+$", examples=["reports, with any folder in prefix"])]
    prefix: str = ""
    endpoint: Name | None = None
    region: Name | None = None
    access_key: Name | None = None
    secret_key: Name | None = None
    session_token: Name | None = None
    profile: Name | None = None
    anonymous: bool = False
    instance_role: bool = False

    @model_validator(mode="after")
    def _has_both_keys(self) -> Self:
        if bool(self.access_key) != bool(self.secret_key):
            raise ValueError("Give both access_key and secret_key, or neither")
        return self

    def address(self) -> Any:
        return [self.endpoint, self.bucket]


class S3Connector(Connector):
    Settings = S3Settings
    reads_at_once = 4
    settings: S3Settings

    def __init__(self, settings: S3Settings, context: Context) -> None:
        super().__init__(settings, context)
        self._folder = settings.prefix[: settings.prefix.rfind("/") + 1]  # Ids count from here.
        self._client: Any = None
        self._lock = threading.Lock()

    def listing(self) -> Iterator[Found]:
        globs = self.settings.globs()
        with self._asking() as client:
            pages = client.get_paginator("list_objects_v2").paginate(
                Bucket=self.settings.bucket, Prefix=self.settings.prefix
            )
            for item in _objects(pages):
                if not item["Key"].endswith("/"):  # A mere marker of a folder.
                    id_ = item["Key"].removeprefix(self._folder)
                    reason = reason_by_size(id_, item["Size"])
                    yield globs.skipped(id_) or (Skipped(id_, reason) if reason else Entry(id_, item["ETag"]))

    def read(self, id: str) -> Found:
        key, known = self._folder + id, self.context.version_of(id) if self.context.is_indexed(id) else ""
        with self._asking() as client:
            try:
                found = client.get_object(
                    Bucket=self.settings.bucket, Key=key, **{"IfNoneMatch": known} if known else {}
                )
            except client.exceptions.ClientError as error:
                code = error.response["Error"]["Code"]
                if code.startswith(OF_ONE_OBJECT):
                    return Skipped(id, f"unreadable ({code})", failed=True)
                if code in ("NoSuchKey", "304", "NotModified"):
                    return Deleted(id) if code == "NoSuchKey" else Entry(id, known)
                raise
            with found["Body"] as body:
                if reason := reason_by_size(id, found["ContentLength"]):
                    return Skipped(id, reason)
                url = f"s3://{self.settings.bucket}/{quote(key)}"
                return File(id, body.read(), url, found["LastModified"].timestamp(), version=found["ETag"])

    def close(self) -> None:
        if self._client:
            self._client.close()

    @contextmanager
    def _asking(self) -> Iterator[Any]:
        errors = require("botocore.exceptions", "s3")
        try:
            with self._lock:
                self._client = self._client or self._connect()
            yield self._client
        except errors.ClientError as error:
            reply, said = error.response["ResponseMetadata"], error.response["Error"]
            advice = " The credentials may be wrong or expired." * (reply["HTTPStatusCode"] in (400, 401, 403))
            raise SourceError(
                f"The store answers {said['Code']} (HTTP {reply['HTTPStatusCode']}).{advice}",
                seconds_to_wait(reply["HTTPStatusCode"], reply["HTTPHeaders"]),
            ) from error
        except errors.NoCredentialsError as error:
            raise SourceError(
                "It has no credentials. Set access_key and secret_key, profile, instance_role or anonymous."
            ) from error
        except errors.BotoCoreError as error:
            raise SourceError(str(error)) from error

    def _connect(self) -> Any:
        settings = self.settings
        session = require("botocore.session", "s3").Session(profile=settings.profile)
        if not settings.instance_role:  # Else it would ask the cloud's metadata address, which nobody named.
            session.get_component("credential_provider").remove("iam-role")
        config = require("botocore.config", "s3").Config(
            connect_timeout=CONNECT_SECONDS,
            read_timeout=SILENT_SECONDS,
            retries={"mode": "standard", "total_max_attempts": 1},
            signature_version=require("botocore", "s3").UNSIGNED if settings.anonymous else None,
        )
        return session.create_client(
            "s3",
            settings.region,
            endpoint_url=settings.endpoint,
            aws_access_key_id=settings.access_key,
            aws_secret_access_key=settings.secret_key,
            aws_session_token=settings.session_token,
            config=config,
        )


def _objects(pages: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """The paginator ends quietly at a page without a token for the next, and takes any XML for an empty page."""
    is_whole = False
    for page in pages:
        yield from page.get("Contents", ())
        is_whole = page.get("IsTruncated") is False
    if not is_whole:
        raise SourceError("The store did not list the bucket to its end. Check endpoint, which needs ListObjectsV2.")
