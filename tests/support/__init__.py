"""Scenes, scores and proofs that the tests run briefly and the benchmarks run at length."""
