"""Dask: one scan that summarises a cube, one map that applies a fit."""
