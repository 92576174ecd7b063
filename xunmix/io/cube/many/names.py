"""What the names of files say about their dates and bands."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

import numpy as np
import pandas as pd

from xunmix.cube.named_bands import band_names, is_band_name, is_quality_layer
from xunmix.io.cube.many.piece import Piece

_YEAR, _CLOCK = r"(?:19|20)\d\d", r"(?:[Tt](\d{6}))?"
# Each pattern finds a day and perhaps a time of day, and comes with the day's format.
_DATES = (
    (rf"(?<!\d)({_YEAR}[-_.]?[01]\d[-_.]?[0-3]\d){_CLOCK}(?!\d)", "%Y%m%d"),
    # MODIS and HLS count the days of the year, and so did Landsat's scene names.
    (rf"(?:\.A|^A|\.(?=\d{{7}}T)|^L[A-Z]\d{{7}})({_YEAR}[0-3]\d\d){_CLOCK}(?!\d)", "%Y%j"),
)


def with_dates(pieces: list[Piece]) -> list[Piece]:
    """Each piece with the day on which it was taken, or the time if a place has two in a day."""
    times = [_time_of(piece) for piece in pieces]
    if all(time is None for time in times):
        times = [_first_time(piece.path.parent.parts[::-1]) for piece in pieces]
        # A date that the folders of all files share may well be that of the download.
        times = times if len(set(times)) > 1 else [None] * len(times)
    days = [time if time is None else time.astype("M8[D]").astype("M8[ns]") for time in times]
    extents = [piece.extent for piece in pieces]
    is_daily = len({*zip(days, extents, strict=True)}) == len({*zip(times, extents, strict=True)})
    return [
        replace(piece, date=date)
        for piece, date in zip(pieces, days if is_daily else times, strict=True)
    ]


def with_band_names(pieces: list[Piece]) -> list[Piece]:
    """Each piece of one band with its name: the words that set it apart from its siblings."""
    siblings = defaultdict(list)
    for piece in pieces:
        siblings[piece.date, piece.extent].append(_words(piece))
    known = {_own_words(words, group) for group in siblings.values() for words in group}
    return [
        replace(piece, name=_band_name(piece, siblings[piece.date, piece.extent], known))
        if piece.name is None and piece.cube.sizes["band"] == 1
        else piece
        for piece in pieces
    ]


def _time_of(piece: Piece) -> np.datetime64 | None:
    stated = piece.cube.coords.get("time")
    if stated is not None and stated.ndim == 0 and stated.dtype.kind == "M":
        return stated.values.astype("M8[ns]")[()]
    return _first_time([piece.path.name]) if piece.date is None else piece.date


def _first_time(names: Sequence[str]) -> np.datetime64 | None:
    for name in names:
        found = [(m, form) for pattern, form in _DATES for m in re.finditer(pattern, name)]
        for match, form in sorted(found, key=lambda each: each[0].start()):
            digits = re.sub(r"\D", "", match[1]) + (match[2] or "000000")
            time = pd.to_datetime(digits, format=f"{form}%H%M%S", errors="coerce")
            if time is not pd.NaT:
                return np.datetime64(time, "ns")
    return None


def _words(piece: Piece) -> list[str]:
    return re.findall(r"\d+\.\d+(?:nm|um)|[^\W_]+", str(piece.path.with_suffix("")))


def _shared_count(lists: list[list[str]]) -> int:
    """How many words all lists start with."""
    return len(list(takewhile(lambda words: len(set(words)) == 1, zip(*lists, strict=False))))


def _own_words(words: list[str], siblings: list[list[str]]) -> str:
    """The words between the start and the end that all siblings share."""
    start = _shared_count(siblings)
    end = _shared_count([each[start:][::-1] for each in siblings])
    return "_".join(words[start : len(words) - end])


def _band_name(piece: Piece, siblings: list[list[str]], known: set[str]) -> str:
    words = _words(piece)
    # A file without siblings may still have a word that names a band on the other dates.
    alone = (word for word in reversed(words) if word in known or is_band_name(word))
    own = _own_words(words, siblings) or next(alone, "band")
    stated = (band_names(piece.cube, "band") or [""])[0]
    is_plain = is_band_name(own) or is_quality_layer(own)
    return stated if is_band_name(stated) and not is_plain else own
