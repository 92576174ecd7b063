"""Names that stay text when a spreadsheet opens the file."""

import re

from xunmix.cube.band_names import GOOD_BAND_NAMES, WIDTH_NAMES

_MONTH = (
    "(jan|febr?)(uary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|oct(ober)?"
    "|(sept?|nov|dec)(ember)?"
)
# What a spreadsheet takes for a formula, a number, a date or a truth value.
_CONVERTED = re.compile(rf"[\W\d].*|({_MONTH})[-/. ]*\d[-/.,\d ]*|true|false", re.I | re.S)


def protect(text: str) -> str:
    """Put an apostrophe before a name that a spreadsheet or our reader would misread."""
    return f"'{text}" if _needs_apostrophe(text) else text


def unprotect(cell: str) -> str:
    """Undo :func:`protect`."""
    return cell[1:] if cell.startswith("'") and _needs_apostrophe(cell[1:]) else cell


def is_total(name: str) -> bool:
    """Whether this names the row of sums that people add below a table."""
    return name.casefold().rstrip(":") in ("total", "sum", "grand total")


def _needs_apostrophe(text: str) -> bool:
    is_reserved = WIDTH_NAMES.is_heading(text) or GOOD_BAND_NAMES.is_heading(text) or is_total(text)
    return is_reserved or bool(_CONVERTED.fullmatch(text))
