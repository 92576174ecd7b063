"""Unmixing against a library: by class, or with a few of its many spectra."""
