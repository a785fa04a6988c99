"""Telling a damaged store, which is made again, from a machine that is short of something."""

import errno
import os
import re

from whyrank.errors import DamagedError, StorageError

OF_THE_MACHINE = (errno.ENOSPC, errno.EFBIG, errno.EROFS, errno.EACCES, errno.EMFILE, errno.ENFILE, errno.ENOMEM)
RUST_CODE = re.compile(r"(?:os error|Os \{ code:) (\d+)")


def storage_error(store: str, error: BaseException) -> StorageError:
    """Tantivy and LanceDB give the system's error only in words."""
    codes = [getattr(error, "errno", None), *map(int, RUST_CODE.findall(str(error)))]
    if code := next((code for code in codes if code in OF_THE_MACHINE), None):
        return StorageError(f"Cannot use {store}: {os.strerror(code)}. Nothing stored is lost; mend that and go on.")
    cause = str(error).partition("\n")[0][:160]
    return DamagedError(f"Cannot use {store}: {cause}")
