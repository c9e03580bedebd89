"""Fluctuations about polynomial trends, segment by segment."""
