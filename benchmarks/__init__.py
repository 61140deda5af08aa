"""Benchmarks, run by `make bench`. docs/speed.md has the method and the figures."""
