"""Data for examples and benchmarks: generators with a known truth, and loaders."""
