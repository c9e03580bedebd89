"""Moved to _records.py."""

from skfractal.fractography._records import as_columns, check_rates

__all__ = ["as_columns", "check_rates"]
