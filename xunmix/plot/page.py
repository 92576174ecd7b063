"""The report's file, which is written whole or not at all, and replaces only another report."""

from os import PathLike
from pathlib import Path

from xunmix.errors import OutputExistsError
from xunmix.files import atomic_write, local_output, writing

SIGNATURE = '<!DOCTYPE html>\n<html lang="en" data-generator="xunmix report">'


def check_page(given: str | PathLike[str], overwrite: bool) -> Path:
    """The path of a report, or an error if the report may not be written there."""
    path = local_output(given)
    if path.exists() and not _is_report(path):
        raise OutputExistsError(
            f"{path} exists and is not a xunmix report, so it is never replaced. Choose another "
            "path, or remove it yourself."
        )
    if path.exists() and not overwrite:
        raise OutputExistsError(
            f"{path} already holds a report. Pass overwrite=True to replace it."
        )
    return path


def save_page(path: Path, html: str, overwrite: bool) -> None:
    """Write a report to a path that :func:`check_page` returned."""
    target = path.resolve()  # Writes through a symbolic link rather than over it.
    with writing(path):
        target.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(target) as draft:
            draft.write_bytes(html.encode(errors="replace"))
            check_page(path, overwrite)  # A file may have appeared while the figures were drawn.


def _is_report(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open(encoding="ascii", errors="replace") as file:
        return file.read(len(SIGNATURE)) == SIGNATURE
