"""Brightness as a mass: its sums over boxes, and the sums of their powers."""
