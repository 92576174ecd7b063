"""One file of a library, with the caller's options for reading it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from xunmix.errors import UnmixError

Orientation = Literal["rows", "columns"]

TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".asc")
MOST_TEXT_BYTES = 128 * 2**20

# Text formats are recognised by their header, which is far shorter than this.
_HEAD_CHARACTERS = 20_000


@dataclass(frozen=True)
class LibraryFile:
    """What each format's functions are given. The options are those of ``open_library``."""

    path: Path
    spectra_in: Orientation | None
    separator: str | None
    decimal: str | None
    encoding: str

    @cached_property
    def text(self) -> str:
        """The decoded file. Bytes that do not decode matter only if they end up in a name."""
        if self.path.stat().st_size > MOST_TEXT_BYTES:
            raise UnmixError("It is over 128 MB, the limit for text. Split it, or save it as .sli.")
        try:
            text = self.path.read_text(self.encoding, errors="replace").lstrip("\ufeff")
        except (LookupError, UnicodeError) as error:
            raise UnmixError(f"encoding={self.encoding!r} does not work: {error}.") from error
        if "\0" in text:
            raise UnmixError(
                f"It is not {self.encoding} text. Save a spreadsheet as 'CSV UTF-8', or name the "
                "encoding, such as encoding='utf-16'."
            )
        return text

    @property
    def head(self) -> str:
        """The start of the text."""
        return self.text[:_HEAD_CHARACTERS]
