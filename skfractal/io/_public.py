"""Moved to _read.py."""

from skfractal.io._read import as_source

__all__ = ["as_source"]
