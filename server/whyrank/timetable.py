"""When a source's next scheduled sync is due. It follows from the catalog, so it is the same in every process."""

from datetime import datetime

from whyrank.durations import parse_duration
from whyrank.records import Source
from whyrank.settings import Settings

UNSCHEDULED_PAUSE = 15
LONGEST_FIRST_PAUSE = 300
LONGEST_PAUSE = 3600


def next_sync(source: Source, settings: Settings) -> float | None:
    """0 for at once. A time that has passed is made up for, once. Without a schedule, only a failure is retried."""
    if not settings.every and not settings.cron and (source.is_folder or not source.failures):
        return None
    if source.last_run is None:
        return source.not_before or 0
    due = _after(source.last_run, settings)
    if source.failures:
        interval = _after(due, settings) - due
        pause = min(interval, LONGEST_FIRST_PAUSE) * 2 ** min(source.failures, 20)
        due = source.last_run + min(pause, LONGEST_PAUSE)
    return max(due, source.not_before or 0)


def _after(moment: float, settings: Settings) -> float:
    if not settings.cron:
        return moment + (parse_duration(settings.every) if settings.every else UNSCHEDULED_PAUSE)
    from cronsim import CronSim

    # Local time without a zone, so that a change to summer time is followed.
    times = (time.timestamp() for time in CronSim(settings.cron, datetime.fromtimestamp(moment)))  # noqa: DTZ006
    return next(time for time in times if time > moment)
