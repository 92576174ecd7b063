"""Writing a file so that it appears whole or not at all."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_write(path: Path, *, replace: bool = True, drafts: Path | None = None) -> Iterator[Path]:
    """Yield a draft to write to, and rename it to ``path`` if the block ends without an error.

    Parameters
    ----------
    path
        The file to make. Its folder must exist.
    replace
        If False, raise ``FileExistsError`` rather than replace a file.
    drafts
        The folder for the draft, on the same file system. By default it is that of ``path``.
    """
    draft = (drafts or path.parent) / f".xunmix-{uuid.uuid4().hex}.draft"
    try:
        yield draft
        if not replace:
            path.touch(exist_ok=False)  # Claims the name in one step, which a check would not.
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
