"""The one grid on which several files lie."""

from typing import NamedTuple

import numpy as np
from affine import Affine

from xunmix.errors import UnmixError
from xunmix.io.cube.many.piece import Piece

# In pixels. Coordinates that were rounded on writing are off by far less.
_TOLERANCE = 0.02
_ADVICE = "Leave it out, or bring the files to one grid with gdalwarp or odc-stac."


class Grid(NamedTuple):
    transform: Affine | None
    shape: tuple[int, int]
    corners: dict[Piece, tuple[int, int]]  # the row and column at which each piece starts


def common_grid(pieces: list[Piece]) -> Grid:
    """The smallest grid that holds every piece, each on whole pixels."""
    first = pieces[0]
    starts = np.array([_start(piece, first) for piece in pieces])
    top, left = origin = starts.min(axis=0)
    height, width = (starts + [piece.cube.shape[1:] for piece in pieces]).max(axis=0) - origin
    corners = dict(zip(pieces, map(tuple, (starts - origin).tolist()), strict=True))
    moved = first.transform and first.transform @ Affine.translation(int(left), int(top))
    return Grid(moved, (int(height), int(width)), corners)


def _start(piece: Piece, first: Piece) -> tuple[int, int]:
    """The row and column of the first piece's grid at which this one starts."""
    own, other = piece.path.name, first.path.name
    if own == other:
        own, other = str(piece.path), str(first.path)
    if piece.transform is None or first.transform is None:
        if piece.transform is not first.transform:
            placed, unplaced = (own, other) if first.transform is None else (other, own)
            raise UnmixError(f"{placed} is georeferenced and {unplaced} is not. Leave one out.")
        if piece.extent != first.extent:
            raise UnmixError(
                f"{own} has the shape {piece.extent} and {other} has {first.extent}, and neither "
                "is georeferenced. Open them one by one."
            )
        return 0, 0
    if not _same_crs(piece, first):
        names = ["none" if each.crs is None else each.crs.name for each in (piece, first)]
        raise UnmixError(f"{own} has another CRS ({names[0]}) than {other} ({names[1]}). {_ADVICE}")
    relative = ~first.transform @ piece.transform
    drift = np.subtract((relative.a, relative.b, relative.d, relative.e), (1, 0, 0, 1))
    if np.abs(drift).max() * max(piece.cube.shape[1:]) > _TOLERANCE:
        raise UnmixError(
            f"{own} has another pixel size or orientation ({_pixel(piece.transform)}) than "
            f"{other} ({_pixel(first.transform)}). {_ADVICE}"
        )
    row, column = round(relative.f), round(relative.c)
    if max(abs(relative.f - row), abs(relative.c - column)) > _TOLERANCE:
        raise UnmixError(
            f"{own} is shifted by a part of a pixel against {other}: by {relative.c:.2f} columns "
            f"and {relative.f:.2f} rows. {_ADVICE}"
        )
    return row, column


def _same_crs(piece: Piece, first: Piece) -> bool:
    if piece.crs is None or first.crs is None:
        return piece.crs is first.crs
    return piece.crs.equals(first.crs, ignore_axis_order=True)


def _pixel(transform: Affine) -> str:
    turned = f", turned by {np.degrees(np.arctan2(transform.d, transform.a)):g} degrees"
    return f"{transform.a:g} by {transform.e:g}{turned if transform.d else ''}"
