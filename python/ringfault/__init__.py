"""Reads ringfault's results files as pandas tables."""

from ringfault.results import Results, read

__all__ = ["Results", "read"]
