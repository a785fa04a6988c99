"""A branch of a repository. A local one is read in place, and a remote one through a shallow copy."""

import base64
import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import quote

from pydantic import Field, model_validator

from whyrank.arguments import Name
from whyrank.connectors.paths import PathSettings
from whyrank.connectors.programs import Running, running
from whyrank.left_out import reason_by_size
from whyrank.protocol import Checkpoint, Connector, Deleted, Entry, File, Found, LocalPath, Skipped, SourceError

PATIENCE_SECONDS = 1800
COMMITS_SEARCHED_FOR_DATES = 5000
NOT_FILES = {"120000": "symbolic link", "160000": "submodule"}
LFS_POINTER = b"version https://git-lfs"
KNOWN_HOST = re.compile(r"(?:https://(?:[^/]*@)?|(?:ssh://)?git@)(github\.com|gitlab\.com)[/:](.+?)(?:\.git)?/?")
SET_BY_HOOKS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")
REFUSAL = re.compile("could not read (?:Username|Password)|Authentication failed")
SYNCED = "refs/synced"
"""Not a branch, which could not hold an annotated tag."""


class GitSettings(PathSettings):
    path: LocalPath | None = None
    url: Name | None = None
    branch: Annotated[str, Field(pattern=r"^[^-+\s:^~*][^\s:^~*]*$", examples=["main"])] = "HEAD"
    token: Name | None = None
    link: Name | None = None

    @model_validator(mode="after")
    def _has_one_repository(self) -> Self:
        if bool(self.path) == bool(self.url):
            raise ValueError("Give either the key path, for a local repository, or url")
        return self

    def address(self) -> Any:
        return self.path or self.url


class GitConnector(Connector):
    Settings = GitSettings
    rechecks = False
    changes_are_complete = True
    settings: GitSettings
    _commit: str
    _blobs: dict[str, str]

    def listing(self) -> Iterator[Found | Checkpoint]:
        self._update()
        for line in self._git("ls-tree", "-r", "-z", "--full-tree", self._commit).split(b"\0")[:-1]:
            description, _, path = line.partition(b"\t")
            mode, _, blob = description.decode().split()
            yield self._entry(path, mode, blob)
        yield Checkpoint(self._commit)

    def changes(self, cursor: str) -> Iterator[Found | Checkpoint]:
        if self.settings.url and not (self._copy() / "shallow").exists() and self._remote_head() == cursor:
            yield Checkpoint(cursor)  # The copy was erased, and is not needed yet.
            return
        self._update()
        if cursor != self._commit:
            if self._git("cat-file", "--batch-check", given=f"{cursor}\n".encode()).endswith(b"missing\n"):
                yield Checkpoint(None)
                return
            words = self._git("diff-tree", "-r", "-z", "--no-renames", cursor, self._commit).split(b"\0")[:-1]
            for description, path in zip(words[::2], words[1::2], strict=True):
                _, mode, _, blob, status = description.decode().split()
                yield Deleted(path.decode(errors="replace")) if status == "D" else self._entry(path, mode, blob)
        yield Checkpoint(self._commit)

    def read_many(self, ids: Sequence[str]) -> Iterator[Found]:
        dates = self._dates(set(ids))
        with self._running(
            "cat-file", "--batch", given="".join(f"{self._blobs[id_]}\n" for id_ in ids).encode()
        ) as git:
            for path in ids:
                git.heard_at = time.monotonic()
                if not (header := git.output.readline().split())[2:]:
                    raise SourceError(f"The repository lacks the content of {path}. Check it with git fsck.")
                size = int(header[2])
                if reason := reason_by_size(path, size):
                    for start in range(0, size + 1, 1 << 20):
                        git.output.read(min(1 << 20, size + 1 - start))
                    yield Skipped(path, reason)
                elif len(content := git.output.read(size + 1)) <= size:
                    raise SourceError(f"git stopped in the middle of {path}.")
                elif content.startswith(LFS_POINTER):
                    yield Skipped(path, "stored in Git LFS")
                else:
                    yield File(path, content[:-1], self._link(path), dates.get(path, dates[""]))

    def check(self) -> str:
        if self.settings.path:
            self._update()
        elif self._copy() and not self._remote_head():
            raise SourceError(f"The repository has no branch {self.settings.branch}. Check the key branch.")
        return f"It has {self.settings.branch}."

    def _remote_head(self) -> str | None:
        """Git lists every name that ends in the branch's, such as fix/main for main, and fetches the first of these."""
        branch = self.settings.branch
        lines = self._git("ls-remote", "source", branch).decode(errors="replace").split("\n")
        commits = {name: commit for commit, _, name in (line.partition("\t") for line in lines)}
        names = (place + branch for place in ("", "refs/", "refs/tags/", "refs/heads/", "refs/remotes/"))
        return next((commits[name] for name in names if name in commits), None)

    def _entry(self, raw_path: bytes, mode: str, blob: str) -> Entry | Skipped:
        path = raw_path.decode(errors="replace")
        if reason := "name that is not valid UTF-8" if path.encode() != raw_path else NOT_FILES.get(mode):
            return Skipped(path, reason)
        self._blobs[path] = blob
        return self._globs.skipped(path) or Entry(path, blob)

    def _update(self) -> None:
        self._blobs, self._globs, branch = {}, self.settings.globs(), self.settings.branch
        if self.settings.url:
            for stale in self._copy().rglob("*.lock"):  # Left by a fetch that was killed. We hold the source's lock.
                stale.unlink()
            fetch = ["fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "source", f"+{branch}:{SYNCED}"]
            try:
                self._git(*fetch, "--depth=1")
            except SourceError as error:
                if "shallow" not in str(error):  # A plain file server can give only the whole history.
                    raise
                self._git(*fetch)
        elif self._git("rev-parse", "--show-prefix").strip():
            raise SourceError("The key path names a folder inside a repository. Name its root, and use include.")
        wanted = f"{SYNCED if self.settings.url else branch}^{{commit}}\n"
        found = self._git("cat-file", "--batch-check", given=wanted.encode()).decode().split()
        if found[1] != "commit":
            raise SourceError(f"The repository has no commit on {branch}. Check the key branch.")
        self._commit = found[0]

    def _copy(self) -> Path:
        folder = self.context.own_folder
        if not (folder / "objects").is_dir():
            folder.mkdir(exist_ok=True)
            self._git("init", "--quiet", "--bare", "--template=")
        return folder

    def _dates(self, paths: set[str]) -> dict[str, float]:
        """When each was last changed. The empty path has the oldest commit that was looked at."""
        dates, date = dict[str, float](), 0.0
        log = [
            "log",
            "--first-parent",
            "-m",
            "--root",
            "--no-renames",
            "--no-show-signature",
            "--name-only",
            "-z",
            "--format=%x01%ct",
        ]
        for count in (20, COMMITS_SEARCHED_FOR_DATES):
            for word in self._git(*log, f"-{count}", self._commit, "--").decode(errors="replace").split("\0"):
                if word.startswith("\x01") and word[1:].isdigit():
                    date = float(word[1:])
                elif (path := word.removeprefix("\n")) in paths:
                    dates.setdefault(path, date)
            if len(dates) == len(paths):
                break
        return dates | {"": date}

    def _link(self, path: str) -> str | None:
        if self.settings.link:
            return self.settings.link.replace("{path}", quote(path))
        host = KNOWN_HOST.fullmatch(self.settings.url or "")
        return f"https://{host[1]}/{host[2]}/blob/{quote(self.settings.branch)}/{quote(path)}" if host else None

    def _git(self, *words: str, given: bytes = b"") -> bytes:
        try:
            with self._running(*words, given=given) as git:
                return git.output.read()
        except SourceError as error:
            if not REFUSAL.search(str(error)):
                raise
            raise SourceError("The remote refuses the credentials, or got none. Check the key token.") from error

    def _running(self, *words: str, given: bytes) -> AbstractContextManager[Running]:
        # Through the environment, so that credentials stand neither in the copy's config nor in the list of processes.
        config = {
            "remote.source.url": self.settings.url or "",
            "gc.autoDetach": "false",
            "maintenance.autoDetach": "false",
        }
        config |= {"http.lowSpeedLimit": "1", "http.lowSpeedTime": "60"}
        if self.settings.token:
            basic = base64.b64encode(f"x-access-token:{self.settings.token}".encode()).decode()
            config |= {"http.extraHeader": f"Authorization: Basic {basic}", "http.followRedirects": "false"}
        env = {name: value for name, value in os.environ.items() if name not in SET_BY_HOOKS}
        for at, (key, value) in enumerate(config.items(), int(env.get("GIT_CONFIG_COUNT") or 0)):
            env |= {f"GIT_CONFIG_KEY_{at}": key, f"GIT_CONFIG_VALUE_{at}": value, "GIT_CONFIG_COUNT": str(at + 1)}
        place = ["-C", self.settings.path] if self.settings.path else [f"--git-dir={self.context.own_folder}"]
        env |= {"GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
        return running(["git", *place, *words], self.context, PATIENCE_SECONDS, env=env, given=given)
