"""Benchmarks. Each times ours beside its baseline in one run, and prints its targets. Not published."""
