"""What each ingest did, where every process can read it."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Literal

from whyrank.access import Caller, Exclusion, Part, Scope
from whyrank.records import Outcome, Skipped
from whyrank.replies import SkippedDocument
from whyrank.stores.catalog import Db

JOBS_KEPT = 100
"""For each writer, so that none can push out another's."""
UNFINISHED_KEPT_SECONDS = 86400
SKIPPED_LISTED = 20
FOLDERS_LISTED = 3
"""For one reason, since a tree may hold a __pycache__ in every folder."""


@dataclass
class Report:
    added: int = 0
    updated: int = 0
    unchanged: int = 0
    removed: int = 0
    skipped: list[SkippedDocument] = field(default_factory=list)
    skipped_counts: dict[str, int] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)

    def count(self, outcomes: Sequence[Outcome]) -> None:
        self.added += outcomes.count("added")
        self.updated += outcomes.count("updated")
        self.unchanged += outcomes.count("unchanged")

    def skip(self, skipped: Skipped) -> None:
        """All are counted. In the short list, failures and the first of each reason go ahead."""
        is_news = skipped.failed or skipped.reason not in self.skipped_counts
        self.skipped_counts[skipped.reason] = self.skipped_counts.get(skipped.reason, 0) + 1
        if skipped.id.endswith("/") and not is_news and self.skipped_counts[skipped.reason] > FOLDERS_LISTED:
            return
        self.skipped.insert(0 if is_news else SKIPPED_LISTED, {"document": skipped.id, "reason": skipped.reason})
        del self.skipped[SKIPPED_LISTED:]


@dataclass
class Job:
    id: str
    writer: str
    process: str
    started: float
    scope: Scope
    state: Literal["reading", "embedding", "done", "failed"] = "reading"
    report: Report = field(default_factory=Report)


def save_job(db: Db, job: Job) -> None:
    scope = [(part.source, part.prefix, part.exclusion.to_json()) for part in job.scope]
    db.execute(
        "INSERT OR REPLACE INTO jobs (id, writer, process, started, scope, state, report) VALUES (?, ?, ?, ?, ?, ?, ?)",
        (job.id, job.writer, job.process, job.started, json.dumps(scope), job.state, json.dumps(asdict(job.report))),
    )
    db.execute(
        "DELETE FROM jobs WHERE writer = ?1 AND (state IN ('done', 'failed') OR started < ?2) AND id != ?3"
        " AND id NOT IN (SELECT id FROM jobs WHERE writer = ?1 ORDER BY started DESC LIMIT ?4)",
        (job.writer, job.started - UNFINISHED_KEPT_SECONDS, job.id, JOBS_KEPT),
    )


def read_jobs(db: Db, caller: Caller, only: str | None) -> list[Job]:
    """The caller's own, or all for the owner. Newest first."""
    rows = db.execute(
        "SELECT * FROM jobs WHERE id = coalesce(?, id) AND writer = coalesce(?, writer) ORDER BY started DESC",
        (only, caller.name),
    )
    return [
        Job(
            row["id"],
            row["writer"],
            row["process"],
            row["started"],
            tuple(
                Part(source, prefix, Exclusion.from_json(exclusion))
                for source, prefix, exclusion in json.loads(row["scope"])
            ),
            row["state"],
            Report(**json.loads(row["report"])),
        )
        for row in rows
    ]
