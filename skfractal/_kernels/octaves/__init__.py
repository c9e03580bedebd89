"""Edges, ridges and spots, octave by octave."""
