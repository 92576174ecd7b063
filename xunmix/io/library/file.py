"""One file of a library, with the caller's options for reading it."""

import codecs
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
    spectra_in: Orientation | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None

    @cached_property
    def start(self) -> bytes:
        """The first bytes, by which a binary format is known."""
        with self.path.open("rb") as file:
            return file.read(512)

    @cached_property
    def text(self) -> str:
        """The decoded file. Bytes that do not decode matter only if they end up in a name."""
        if self.path.stat().st_size > MOST_TEXT_BYTES:
            raise UnmixError("It is over 128 MB, the limit for text. Split it, or save it as .sli.")
        try:
            text = self.path.read_text(self.encoding, errors="replace").lstrip("\ufeff")
        except (LookupError, UnicodeError) as error:
            raise UnmixError(f"encoding={self.encoding!r} does not work: {error}.") from error
        is_wide = self.start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        if "\0" in text and not is_wide and self.path.suffix.lower() not in TEXT_SUFFIXES:
            raise UnmixError(
                "It is a binary file in a format that is not read. Export the spectra as text "
                "from the program that wrote it."
            )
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
