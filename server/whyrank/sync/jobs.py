"""An ingest as a job: it runs in a thread to its last vector, and any process can ask how it stands."""

import logging
import secrets
import threading
import time
from contextlib import suppress

from whyrank.access import Caller, Scope, View, is_under
from whyrank.errors import ClosedError, NotFoundError, StorageError, WhyrankError
from whyrank.indexing.backlog import Backlog
from whyrank.replies import JobReply, JobState
from whyrank.stores.catalog import Db
from whyrank.stores.index import Index
from whyrank.stores.jobs import Job, read_jobs, save_job
from whyrank.stores.spaces import active_space, count_queued
from whyrank.sync.options import SyncOptions
from whyrank.sync.syncer import ENDING_SECONDS, Syncer

FINISHED_JOBS_LISTED = 3
INTERRUPTED = "The process that ran this job ended first. Nothing is lost: ingest again to finish it."

log = logging.getLogger(__name__)


class RunningJob:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.has_read = threading.Event()
        """Its documents can be found by keyword."""
        self.is_settled = threading.Event()
        """It has ended, or is about to be cut short."""


class Jobs:
    def __init__(self, index: Index, syncer: Syncer, backlog: Backlog) -> None:
        self._index, self._syncer, self._backlog = index, syncer, backlog
        self._running: dict[threading.Thread, RunningJob] = {}
        self._unsaved: dict[str, Job] = {}
        """Those that ended on a full disk, and that the catalog still takes for running."""
        self._is_stopping = False

    def start(self, caller: Caller, scope: Scope, options: SyncOptions) -> RunningJob:
        """Sync the scope, and await its vectors."""
        self._index.announce_process()
        job = Job(secrets.token_hex(6), caller.writer, self._index.process, time.time(), scope, report=options.report)
        running = RunningJob(job)
        self._save(running.job)
        options.after_batch = lambda: self._save(running.job)
        thread = threading.Thread(target=self._run, args=(running, options), name="whyrank-job", daemon=True)
        self._running[thread] = running
        thread.start()
        if self._is_stopping:
            running.is_settled.set()
        return running

    def replies(self, db: Db, view: View, only: str | None) -> list[JobReply]:
        """The named job, or those that run and the last few that ended."""
        stored = (self._unsaved.get(job.id, job) for job in read_jobs(db, view.caller, only))
        visible = [job for job in stored if _lies_within(job.scope, view.scope)]
        if only and not visible:
            raise NotFoundError(f"There is no job {only!r}. Ask status without a job for the recent ones.")
        replies: list[JobReply] = []
        for at, job in enumerate(visible):
            is_running = self._is_running(job)
            if job.state != "done" and not is_running and _was_redone(job, visible[:at]):
                continue
            has_room = sum(reply["state"] != "running" for reply in replies) < FINISHED_JOBS_LISTED
            if has_room or is_running:
                replies.append(self.reply(db, job))
                if not only:  # A list of jobs stays short; the counts remain.
                    replies[-1]["skipped"] = replies[-1]["skipped"][:3]
        return replies

    def reply(self, db: Db, job: Job) -> JobReply:
        report = job.report
        pending = 0 if job.state == "done" else count_queued(db, active_space(db).id, job.scope)
        errors = list(report.errors)
        state: JobState
        if self._is_running(job):
            state = "running"
        elif job.state == "done" or (job.state == "embedding" and not pending and not errors):
            state = "done"
        else:
            state, errors = "failed", errors or [INTERRUPTED]
        reply = JobReply(
            job=job.id,
            state=state,
            added=report.added,
            updated=report.updated,
            unchanged=report.unchanged,
            removed=report.removed,
            skipped=list(report.skipped),
            skipped_counts=dict(report.skipped_counts),
            pending_vectors=pending,
            notes=[],
        )
        if errors:
            reply["error"] = " ".join(errors)
        return reply

    def stop_waiting(self) -> None:
        self._is_stopping = True
        for running in self._running.copy().values():
            running.is_settled.set()

    def close(self) -> None:
        for thread in list(self._running):
            thread.join(ENDING_SECONDS)

    def _is_running(self, job: Job) -> bool:
        return job.state in ("reading", "embedding") and self._index.is_running(job.process)

    def _run(self, running: RunningJob, options: SyncOptions) -> None:
        job = running.job
        try:
            try:
                self._syncer.sync(job.scope, options)
                job.state = "embedding"
                self._save(job)
                running.has_read.set()
                options.embed(job.scope)
                self._backlog.wait(job.scope, None, options.progress)
            except ClosedError:
                return
            except Exception as error:
                if not isinstance(error, WhyrankError):
                    log.exception("The job failed.")
                job.report.errors.append(str(error))
            job.state = "failed" if job.report.errors else "done"
            with suppress(ClosedError):
                try:
                    self._save(job)
                except StorageError:
                    self._unsaved[job.id] = job
        finally:
            running.has_read.set()
            running.is_settled.set()
            del self._running[threading.current_thread()]

    def _save(self, job: Job) -> None:
        with self._index.catalog.write() as db:
            save_job(db, job)


def _was_redone(job: Job, later: list[Job]) -> bool:
    return any(other.state == "done" and _lies_within(job.scope, other.scope) for other in later)


def _lies_within(inner: Scope, outer: Scope) -> bool:
    return all(any(p.source == o.source and is_under(p.prefix, o.prefix) for o in outer) for p in inner)
