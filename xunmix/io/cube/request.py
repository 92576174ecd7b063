"""What the caller of ``open_cube`` asked for, and how a failure to read it is reported."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from xunmix.errors import UnmixError


@dataclass(frozen=True)
class Request:
    """An absolute path, with the choices that settle an ambiguous file."""

    path: Path
    variable: str | None = None
    band: str | int | None = None
    quality_flags: bool = True

    def refuse_choices(self, kind: str) -> None:
        """For formats that hold one cube, in which a choice could only be a mistake."""
        if self.variable is not None or self.band is not None:
            raise UnmixError(f"{kind} holds one cube with known bands. Drop variable= and band=.")


@contextlib.contextmanager
def reading(path: object) -> Iterator[None]:
    """Name the file when a library fails on it: each one has exception types of its own."""
    try:
        yield
    except (UnmixError, Warning, MemoryError):
        raise
    except Exception as error:
        cause = error.__cause__ or error
        text = without_secrets(f"Cannot read {path}: {type(cause).__name__}: {cause}")
        advice = "Check that the file is complete and readable, and copy or export it again if not."
        # The library's own message would show a signed URL whole.
        raise UnmixError(f"{text}. {advice}") from (None if "://" in str(path) else error)


def without_secrets(text: str) -> str:
    """The text without the passwords and signatures of the URLs in it."""
    return re.sub(r"(://)(?:[^/\s]*@)?([^?\s]*)(?:\?\S*)?", r"\1\2", text)
