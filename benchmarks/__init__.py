"""Scripts that print the manual's tables. Run each from the root: ``python -m benchmarks.NAME``."""
