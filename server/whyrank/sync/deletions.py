"""Removing what a source no longer has, unless so much vanished that it may be a drive that is not mounted."""

from whyrank.indexing.batch import Batch
from whyrank.stores.catalog import Db, as_json, bump

FEWEST_WITHHELD = 20


def remove_vanished(batch: Batch, source: int, vanished: list[int], is_confirmed: bool, has_own_readers: bool) -> int:
    """What was withheld before stays so, and does not hold up the ordinary deletions that come later."""
    if not vanished:
        return 0
    db, trusted = batch.db, "FROM documents WHERE NOT withheld AND"
    bump(db, "source")
    if is_confirmed:
        return batch.remove(vanished)
    rows = db.execute(f"SELECT id {trusted} id IN (SELECT value FROM json_each(?))", (as_json(vanished),))
    vanished = [id_ for (id_,) in rows]
    if len(vanished) >= FEWEST_WITHHELD:
        (total,) = db.execute(f"SELECT count(*) {trusted} source = ?", (source,)).fetchone()
        if 2 * len(vanished) > total:
            withhold = "UPDATE documents SET withheld = 1, version = '' WHERE id IN (SELECT value FROM json_each(?))"
            db.execute(withhold, (as_json(vanished),))
            batch.seal(source, vanished if has_own_readers else ())
            return 0
    return batch.remove(vanished)


def may_remove_unlisted(db: Db, source: int, count: int) -> bool:
    """Searches see a few documents at a time, so all of them together remove too few to need withholding."""
    counted = (
        "UPDATE sources SET unlisted_removals = unlisted_removals + ?1 WHERE id = ?2 AND unlisted_removals + ?1 < ?3"
    )
    return bool(db.execute(counted, (count, source, FEWEST_WITHHELD)).rowcount)
