"""Delimited text: CSV, TSV and columns separated by blanks.

The standard library decodes and splits the text (``cells``). The rest is about spectra: where the
table lies (``grid``), what its headings mean (``headings``), which way it runs (``orientation``),
and its spectra or classes (``spectra_table``, ``class_table``, ``columns``).
"""
