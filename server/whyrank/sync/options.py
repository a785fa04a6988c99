"""What one sync is asked to do, and where it reports."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from whyrank.access import Scope
from whyrank.extraction.extractor import Extractor
from whyrank.records import Progress, Source, no_progress
from whyrank.stores.jobs import Report


@dataclass
class SyncOptions:
    report: Report = field(default_factory=Report)
    progress: Progress = no_progress
    after_batch: Callable[[], None] = lambda: None
    is_wanted: Callable[[Source], bool] = lambda source: True
    """Asked once the source's lock is held, since another sync may have done the work meanwhile."""
    is_hurried: bool = False
    """A search is waiting, so the source's changes will do."""
    lists: bool = False
    """List the source in full, even if that is not due."""
    rereads: bool = False
    """Trust neither versions nor the cursor."""
    confirm_deletions: bool = False
    starts_embedding: bool = True
    extractor: Extractor | None = None
    embed: Callable[[Scope], None] = lambda scope: None
    """For a cluster, in place of this machine's."""
    drop_excluded: bool = False
    """Otherwise what a part excludes is only left alone, since another view may want it."""
    urls: Mapping[str, bool] = field(default_factory=dict)
    """Pages that this sync adds, each with whether the user chose it, rather than an agent."""
