"""Putting a finished folder in the place of another, on a local disk."""

import ctypes
import os
import sys
from pathlib import Path

from xunmix.io.store.folders import in_parallel

_CURRENT_FOLDER = -100  # AT_FDCWD
_EXCHANGE = 2  # RENAME_EXCHANGE on Linux, RENAME_SWAP on macOS


def swap_in(new: Path, place: Path, aside: Path) -> None:
    """Move ``new`` to ``place``. What was there ends up at ``new`` or at ``aside``."""
    if not place.exists():
        new.rename(place)
        return
    in_parallel(_flush, [file for file in new.rglob("*") if file.is_file()])
    if _exchange(new, place):
        return
    place.rename(aside)
    try:
        new.rename(place)
    except BaseException:
        aside.rename(place)
        raise


def _flush(file: Path) -> None:
    """The new files must be on the disk before the old ones go, or a power cut loses both."""
    with file.open("rb+") as handle:
        os.fsync(handle.fileno())


def _exchange(first: Path, second: Path) -> bool:
    """Swap two folders in one step, where the system and the file system can."""
    if sys.platform == "win32":
        return False
    libc, one, other = ctypes.CDLL(None), os.fsencode(first), os.fsencode(second)
    if hasattr(libc, "renameat2"):
        return libc.renameat2(_CURRENT_FOLDER, one, _CURRENT_FOLDER, other, _EXCHANGE) == 0
    return hasattr(libc, "renamex_np") and libc.renamex_np(one, other, _EXCHANGE) == 0
