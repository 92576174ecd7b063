"""Passes over raw values: validity, projection, resampling and subsampling."""
