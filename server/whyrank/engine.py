"""The Python API, on which the tools and the command line stand. Replies are the tools' own objects."""

import math
import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from types import TracebackType
from typing import Any, Self

from whyrank.access import OWNER, Caller, View, check_reader
from whyrank.analysis.language import ENGLISH
from whyrank.analysis.query import matching_spans, parse_query
from whyrank.arguments import (
    EvalArguments,
    ExplainArguments,
    FetchArguments,
    ForgetArguments,
    IngestArguments,
    SearchArguments,
    StatusArguments,
    TuneArguments,
    parse,
)
from whyrank.background import interruptibly
from whyrank.checking import check_sources
from whyrank.chunking.definitions import PARSERS
from whyrank.cluster.connection import Cluster
from whyrank.cluster.extractor import ClusterExtractor
from whyrank.config import load_config
from whyrank.errors import (
    ClosedError,
    InvalidInputError,
    ModelError,
    NotAllowedError,
    NotFoundError,
    SourceError,
    UnknownModelError,
)
from whyrank.evaluation.beir import CORPUS_UNUSED, has_corpus, index_corpus
from whyrank.evaluation.bench import Bench, Judged
from whyrank.evaluation.judgments import read_judgments
from whyrank.evaluation_replies import EvalReply, TuneReply
from whyrank.explanation.absence import absent_target
from whyrank.explanation.compare import listed_documents, with_lists
from whyrank.explanation.explain import explain
from whyrank.explanation.target import explain_target, target_document
from whyrank.extraction.extractor import Extractor
from whyrank.forgetting import forget
from whyrank.freshness.search import FreshSearch
from whyrank.http_settings import HttpSettings
from whyrank.indexing.backlog import Backlog
from whyrank.indexing.copying import write_snapshot
from whyrank.indexing.models import Models
from whyrank.indexing.reindex import reindex
from whyrank.indexing.spreading import embed_on
from whyrank.indexing.writer import passage_tokens as stored_passage_tokens
from whyrank.paths import resolve_path
from whyrank.records import Progress, no_progress
from whyrank.replies import (
    CheckReply,
    CompareReply,
    ExplainReply,
    FetchReply,
    ForgetReply,
    JobReply,
    ReindexReply,
    SearchReply,
    SnapshotReply,
    SourceStatus,
    StatusReply,
)
from whyrank.retrieval.fetch import fetch
from whyrank.retrieval.lookup import only_sources
from whyrank.retrieval.reranking import Patience, Reranking
from whyrank.retrieval.search import Searcher, Trace
from whyrank.retrieval.status import reader_notes, source_notes, source_statuses, status
from whyrank.scheduling import Scheduler
from whyrank.stores.catalog import Db
from whyrank.stores.index import Index
from whyrank.stores.jobs import Report
from whyrank.stores.spaces import active_space, store_tuning
from whyrank.stores.tokens import Tokens
from whyrank.sync.connections import Connections
from whyrank.sync.ingest import check_ingest, names_nothing, parts_to_ingest
from whyrank.sync.intake import Means
from whyrank.sync.jobs import Jobs
from whyrank.sync.options import SyncOptions
from whyrank.sync.registry import Registry
from whyrank.sync.syncer import Syncer
from whyrank.sync.targets import existing_path
from whyrank.watching import Watcher

type StrPath = str | os.PathLike[str]

SERVER_MODEL_WAIT = 0.25
"""Seconds for which a server's hybrid search waits for the model before it answers by keyword."""
FIRST_REPLY_SECONDS = 0.15


class Engine:
    """One index, seen through `paths` if there are any. Safe to share between threads; close it when done.

    Without paths it sees the configured sources and what `ingest` added, or with `whole_index` every source.
    An index of another model than the one named is refused, unless `check_model` is off so as to `reindex` it.
    A `replica` answers from a snapshot as it is: it reads no source, and its paths need not be on this machine.
    """

    def __init__(
        self,
        index: StrPath | None = None,
        *,
        paths: StrPath | Iterable[StrPath] = (),
        exclude: str | Iterable[str] = (),
        config: StrPath | None = None,
        model: str | None = None,
        reranker: str | None = None,
        readers: str | Iterable[str] = (),
        whole_index: bool = False,
        check_model: bool = True,
        replica: bool = False,
        must_exist: bool = False,
    ) -> None:
        self.is_replica, located = replica, resolve_path if replica else existing_path
        folders = [located(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
        self._config = load_config(config, needs_only_folders=bool(folders))
        if _several(exclude) and not folders:
            raise InvalidInputError("Exclude patterns apply to paths. Name a folder, or filter with `where`.")
        if (shared_with := tuple(map(check_reader, _several(readers)))) and not folders:
            raise InvalidInputError(
                "Readers are given to paths. Name a folder, or set a source's readers in the config."
            )
        self._reranking = Reranking(reranker or self._config.reranker, self._config.deadline)
        self._index = Index(
            resolve_path(index) if index else self._config.default_index, may_create=not (replica or must_exist)
        )
        try:
            self._models = Models(self._index, model or self._config.model, self._config)
            if check_model:
                self._models.check_requested()
            self._registry = Registry(
                self._index,
                self._config,
                folders,
                _several(exclude),
                readers=shared_with,
                whole_index=whole_index,
                is_replica=replica,
            )
        except BaseException:
            self._index.close()
            raise
        means = Means(self._index, Extractor(self._config.ocr), self._config.secrets)
        self._extractor, self._connections = means.extractor, Connections(self._index, self._registry)
        self._backlog = Backlog(self._index, self._models, self._registry.scope)
        self._syncer = Syncer(means, self._registry, self._connections, self._backlog.wake)
        self._jobs = Jobs(self._index, self._syncer, self._backlog)
        self._searcher = Searcher(self._index, self._models, self._reranking)
        self._fresh = FreshSearch(means, self._registry, self._connections, self._syncer, self._backlog, self._searcher)
        self.tokens = Tokens(self._index.catalog)
        self._starting, self._has_started = threading.Lock(), False
        self._watcher: Watcher | None = None
        self._scheduler: Scheduler | None = None
        self._cluster: tuple[Cluster, ClusterExtractor] | None = None
        self._patience = Patience(None, self._config.deadline)

    def search(self, query: str, *, caller: Caller = OWNER, **options: Any) -> SearchReply:
        """`options` are those of the search tool."""
        arguments = parse(SearchArguments, {"query": query, **options})
        with self._fresh.answered(caller, arguments, self._patience) as trace:
            return trace.reply

    def answers_at_once(self, options: Mapping[str, object]) -> bool:
        """Whether a search with these options waits for no source, model or reranker."""
        may_wait = options.get("max_age") or options.get("rerank") or options.get("mode") == "vector"
        return not may_wait and self._has_started and self._fresh.leaves_sources_alone and self._searcher.is_warm

    def explain_ranking(
        self, query: str, target: str | None = None, *, caller: Caller = OWNER, **options: Any
    ) -> ExplainReply:
        arguments = parse(ExplainArguments, {"query": query, "target": target, **options})
        with self._fresh.answered(caller, arguments, self._patience, partial(target_document, arguments)) as trace:
            return self._explained(arguments, trace)

    def compare(self, query: str, target: str | None = None, *, caller: Caller = OWNER, **options: Any) -> CompareReply:
        """`explain_ranking`, with the head of each list and an excerpt of every passage."""
        arguments = parse(ExplainArguments, {"query": query, "target": target, **options})

        def also_told(trace: Trace) -> list[int]:
            return target_document(arguments, trace) + listed_documents(trace)

        with self._fresh.answered(caller, arguments, self._patience, also_told) as trace:
            return with_lists(self._explained(arguments, trace), trace)

    def fetch(self, id: str, *, caller: Caller = OWNER, **options: Any) -> FetchReply:
        arguments = parse(FetchArguments, {"id": id, **options})
        notes = self._fresh.confirm_readers(caller, arguments.id, arguments.source)
        with self._reading(caller) as (db, view):
            try:
                return fetch(db, view, arguments, notes)
            except NotFoundError:
                if (absent := absent_target(db, view, arguments.id, arguments.source))["lost_at"] == "skipped":
                    raise NotFoundError(absent["remedy"]["text"]) from None
                raise

    def status(self, job: str | None = None, *, caller: Caller = OWNER) -> StatusReply:
        arguments = parse(StatusArguments, {"job": job})
        with self._searcher.reading() as (db, snapshot):
            view = self._view(db, caller)
            jobs = self._jobs.replies(db, view, arguments.job)
            notes = source_notes(db, view) + self._models.problems()
            if caller.is_owner:
                notes += [*self._index.repairs.copy(), *self._backlog.notes(), *reader_notes(db, view)]
            return status(db, snapshot, view, self._config, self._models.name_for(snapshot.space), jobs, notes)

    def sources(self, *, caller: Caller = OWNER) -> list[SourceStatus]:
        """The `sources` of `status`, without the cost of the rest."""
        with self._reading(caller) as (db, view):
            return source_statuses(db, view, self._config)

    def ingest(
        self,
        paths: StrPath | Iterable[StrPath] = (),
        *,
        wait: float | None = None,
        exclude: str | Iterable[str] = (),
        confirm_deletions: bool = False,
        full: bool = False,
        confined: bool = False,
        ray: str | None = None,
        caller: Caller = OWNER,
        progress: Progress = no_progress,
        **options: Any,
    ) -> JobReply:
        """With nothing named, sync every source. Waits for the last vector, unless `wait` sets a limit.

        `confined` is for what an agent chose: paths must lie within the engine's folders, and URLs on allowed hosts.
        `ray` is the address of a cluster that does the extraction and embedding.
        """
        self._refuse_as_replica()
        arguments = parse(IngestArguments, {"paths": paths, "wait": wait, **options})
        globs, registry = _several(exclude), self._registry
        check_ingest(caller, arguments, globs, not confined and not registry.paths)
        cluster = self._joined(ray) if ray and caller.is_owner else None
        if caller.is_owner:  # In case they were forgotten.
            registry.add_configured()
            registry.register(registry.paths if names_nothing(arguments) or arguments.paths else ())
        with self._reading(caller) as (db, view):
            named = only_sources(db, view, arguments.sync)
        sync = SyncOptions(
            progress=progress,
            lists=confirm_deletions,
            rereads=full,
            confirm_deletions=confirm_deletions,
            drop_excluded=bool(globs),
        )
        if cluster:
            sync.extractor, sync.starts_embedding = cluster[1], False
            sync.embed = partial(embed_on, cluster[0], self._index, self._models, progress=progress)
        parts = parts_to_ingest(self._index, registry, arguments, named, globs, sync, confined=confined)
        self._backlog.ask_for_turn()
        if arguments.paths or arguments.sync:
            self._backlog.put_first(parts)
        running = self._jobs.start(caller, parts, sync)
        interruptibly(running.is_settled.wait, None if wait is None else arguments.wait)
        with self._reading(caller) as (db, view):
            reply = self._jobs.reply(db, running.job)
            own = view.within(running.job.scope)
            reply["notes"] = source_notes(db, own, with_errors=False) + reader_notes(db, own) * caller.is_owner
        if reply["state"] == "running":
            reply["notes"].append("Each document can be found by keyword once it is counted. Ask status for this job.")
        return reply

    def forget(self, id: str | None = None, source: str | None = None, *, caller: Caller = OWNER) -> ForgetReply:
        self._refuse_as_replica()
        arguments = parse(ForgetArguments, {"id": id, "source": source})
        return forget(self._index, self._registry, caller, arguments)

    def refresh(self, wait: float | None = None, progress: Progress = no_progress) -> None:
        """Sync the engine's paths, or else the sources never yet read, and make vectors for up to `wait` seconds.

        Searches then answer with what there is, and say so. A first download of the model goes on in the background.
        """
        self._models.downloads_outlive_us = wait is not None
        if wait != 0 and self._models.is_prepared():
            self._models.start_active()
        self._read_sources(SyncOptions(progress=progress, starts_embedding=wait != 0), wait)
        if wait != 0:
            try:
                self._backlog.wait(self._registry.scope(), wait, progress)
            except ModelError as error:
                if isinstance(error, UnknownModelError) and self._models.requested:
                    raise
        if wait is not None and not self._models.is_prepared():
            self._patience = self._patience._replace(model=0)

    def load_model(self, progress: Progress = no_progress) -> str:
        """Download and export the index's model if need be, and return its name."""
        progress("model", 0, 0)
        with self._index.catalog.read() as db:
            space = active_space(db)
        self._models.embedder(space, None)
        return self._models.name_for(space)

    def load_reranker(self, progress: Progress = no_progress) -> str:
        """Download and export the reranker if need be, and return its name."""
        progress("model", 0, 0)
        with self._index.catalog.read() as db:
            loading = self._reranking.start(active_space(db))
        loading.get(None)
        return loading.name

    def prepare_to_serve(self) -> None:
        """Begin to load the model, except for steps that would hold up the caller before `start_serving`."""
        self._models.may_stall.clear()
        self._models.start_active()

    def start_serving(self) -> None:
        """Returns at once. From now on folders are watched, schedules run, and hybrid search never waits long."""
        with self._starting:
            if self._has_started:
                return
            self._index.is_served = True
            self._patience = self._patience._replace(model=SERVER_MODEL_WAIT)
            with self._reading(OWNER) as (db, _):
                space = active_space(db)
            self._models.start_active()
            self._models.let_stall_after(FIRST_REPLY_SECONDS)
            if space.tuning and space.tuning["rerank"]:
                self._reranking.start(space)
            self._backlog.expects_urgent_writes = self._config.has_remote_sources and not self.is_replica
            self._backlog.wake()
            if not self.is_replica:
                self._follow_sources()
            self._has_started = True

    def reindex(
        self, model: str | None = None, *, passage_tokens: int | None = None, progress: Progress = no_progress
    ) -> ReindexReply:
        """Rebuild the keywords, and change the model or the passage size. Covers the whole index."""
        reindex(self._index, self._models, model or self._models.requested, passage_tokens, progress)
        with self._searcher.reading() as (_, snapshot):
            name, passages = self._models.name_for(snapshot.space), len(snapshot.passages.ids)
        return ReindexReply(model=name, passage_tokens=stored_passage_tokens(self._index), passages=passages)

    def snapshot(self, folder: StrPath) -> SnapshotReply:
        """Write a consistent copy of the whole index into a new folder."""
        return write_snapshot(self._index, resolve_path(folder))

    def evaluate(self, judgments: StrPath, *, progress: Progress = no_progress, **options: Any) -> EvalReply:
        """Compare the ways of searching on judged queries. `options` are the flags of `whyrank eval`."""
        from whyrank.evaluation.evaluate import check_outputs, evaluate  # Its libraries take long to import.

        arguments = parse(EvalArguments, {"judgments": judgments, **options})
        check_outputs(arguments)
        return evaluate(self._index, *self.bench(arguments, arguments.k, progress), arguments, progress)

    def tune(self, judgments: StrPath, *, progress: Progress = no_progress, **options: Any) -> TuneReply:
        """Store the setting that does best on judged queries, if its gain holds on held-out ones."""
        from whyrank.evaluation.tune import tune

        arguments = parse(TuneArguments, {"judgments": judgments, **options})
        return tune(self._index, *self.bench(arguments, 0, progress), arguments.rerank, progress)

    def reset_tuning(self) -> TuneReply:
        with self._index.catalog.write() as db:
            space = active_space(db)
            store_tuning(db, space.id, None)
        summary = "The tuning is removed." if space.tuning else "This index has no tuning."
        return TuneReply(summary=summary, stored=False, tuning=None, notes=[])

    def highlights(self, query: str, text: str) -> list[tuple[int, int]]:
        """The spans of `text` that hold the query's words."""
        with self._searcher.reading() as (_, snapshot):
            languages = snapshot.keywords.languages or [ENGLISH]
        return matching_spans(text, parse_query(query, languages), languages)

    @property
    def reaches_out(self) -> bool:
        """Whether the config names anything beyond this machine's folders."""
        return bool(self._config.allowed_hosts) or self._config.has_remote_sources

    @property
    def http_settings(self) -> HttpSettings:
        return self._config.http or HttpSettings()

    def sharing(self) -> dict[str, tuple[str, ...]]:
        """The readers of each synced source in view."""
        sources, scope = self._registry.current()
        return {
            each.name: self._registry.sharing.declared(each)
            for part in scope
            if (each := sources.by_id[part.source]).is_synced
        }

    def hide_secrets(self, text: str) -> str:
        """For whatever else may end up in a log."""
        return self._config.secrets.hide(text)

    def stop_waiting(self) -> None:
        """Ahead of closing. Each `ingest` now returns its job as it stands, and so tells what was stored."""
        self._jobs.stop_waiting()

    def close(self) -> None:
        """Ends the work under way at its next safe point. The next engine on this index takes it up."""
        with self._starting:
            self._index.closing.set()
        workers = (
            self._models,
            self._connections,
            self._extractor,
            self._cluster and self._cluster[1],
            self._watcher,
            self._scheduler,
            self._jobs,
            self._syncer,
            self._backlog,
            self._reranking,
            self._cluster and self._cluster[0],
        )
        for worker in workers:
            if worker:
                worker.close()
        PARSERS.end(busy_ones_too=False)
        self._index.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        self.close()

    def _follow_sources(self) -> None:
        parts = tuple(self._registry.folder_parts())
        has_read_folders = self._jobs.start(OWNER, parts, SyncOptions()).has_read if parts else None
        self._fresh.start_serving(has_read_folders)
        self._watcher = Watcher(self._index, self._registry, self._syncer, has_read_folders)
        if self._config.sources:
            self._scheduler = Scheduler(self._index, self._registry, self._syncer, self._fresh.drop_old_results)

    def _joined(self, address: str) -> tuple[Cluster, ClusterExtractor]:
        with self._starting:
            if not self._cluster:
                self._cluster = (cluster := Cluster(address)), ClusterExtractor(cluster, self._config.ocr)
        if self._cluster[0].address != address:
            raise InvalidInputError(f"This engine works with the cluster at {self._cluster[0].address}. Open another.")
        return self._cluster

    def _refuse_as_replica(self) -> None:
        if self.is_replica:
            raise NotAllowedError("This is a replica, which takes no changes. Make them in the index that it copies.")

    def _view(self, db: Db, caller: Caller) -> View:
        if self._index.closing.is_set():
            raise ClosedError("This engine is closed.")
        return self._registry.view(db, caller)

    def _explained(self, arguments: ExplainArguments, trace: Trace) -> ExplainReply:
        reply = explain(trace)
        if arguments.target:
            search = partial(self._searcher.again, trace, patience=self._patience)
            reply["target"], sentences = explain_target(arguments, trace, search)
            reply["summary"] = f"{sentences} {reply['summary']}"
        return reply

    @contextmanager
    def _reading(self, caller: Caller) -> Iterator[tuple[Db, View]]:
        with self._index.catalog.read() as db:
            yield db, self._view(db, caller)

    def _read_sources(self, sync: SyncOptions, wait: float | None = None) -> None:
        if self.is_replica:
            return
        self._fresh.warm_up()
        self._fresh.read_new_sources(math.inf if wait is None else wait, replace(sync, report=Report()))
        if parts := self._registry.folder_parts(only_unread=not self._registry.paths):
            self._syncer.sync(parts, sync)
            if sync.report.errors and self._registry.paths:
                raise SourceError(" ".join(sync.report.errors))

    def bench(self, arguments: TuneArguments, depth: int = 0, progress: Progress = no_progress) -> tuple[Bench, Judged]:
        """Not part of the stable API. Makes every vector, and indexes a BEIR corpus if the index is free for it."""
        path = resolve_path(arguments.judgments)
        questions = read_judgments(
            path, resolve_path(arguments.queries) if arguments.queries else None, arguments.split
        )
        is_the_users = self._registry.paths or not self._config.may_hold_a_collection(self._index.folder)
        corpus = None if is_the_users else index_corpus(self._index, self._registry, path, progress)
        if corpus is None:
            self._read_sources(SyncOptions(progress=progress, starts_embedding=False))
        with self._reading(OWNER) as (db, view):
            view = View(OWNER, (corpus,)) if corpus else view
            notes = source_notes(db, view)
        judged = Bench(self._searcher, view, depth).judged(questions, arguments.sample)  # Before the long wait.
        judged.notes += notes + [CORPUS_UNUSED] * (corpus is None and has_corpus(path))
        self._backlog.wait(view.scope, None, progress)
        return Bench(self._searcher, view, depth), judged


def check(config: StrPath | None = None) -> CheckReply:
    """Raises if the config is not valid, and else tries each source's connection."""
    return check_sources(load_config(config))


def _several(given: str | Iterable[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)
