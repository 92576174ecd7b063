"""Spectral libraries in files: ENVI, ECOSTRESS and spreadsheets."""

from xunmix.io.library.open import open_library
from xunmix.io.library.save import write_csv, write_sli

__all__ = ["open_library", "write_csv", "write_sli"]
