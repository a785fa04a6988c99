"""Telling a damaged store, which is made again, from a machine that is short of something."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

from whyrank.errors import DamagedError, StorageError

OF_THE_FILES = (errno.ENOENT, errno.ESRCH, errno.ENOTDIR, errno.EISDIR, errno.EINVAL)
"""Any other is the machine's. ESRCH's number is Windows's for a missing folder."""
RUST_CODE = re.compile(r"(?:os error|Os \{ code:) (\d+)")


@contextmanager
def with_clear_errors(store: str) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, OSError, ValueError) as error:
        raise storage_error(store, error) from error


def storage_error(store: str, error: BaseException) -> StorageError:
    """Tantivy and LanceDB give the system's error only in words."""
    codes = [getattr(error, "errno", None), *map(int, RUST_CODE.findall(str(error)))]
    cause = str(error).partition("\n")[0][:160]
    if code := next((code for code in codes if code and code not in OF_THE_FILES), None):
        cause = cause if os.name == "nt" else os.strerror(code)
        return StorageError(f"Cannot use {store}: {cause}. Nothing stored is lost; mend that and go on.")
    return DamagedError(f"Cannot use {store}: {cause}")
