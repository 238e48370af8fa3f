"""Intervals of a running recording, for other programs. Nothing here needs NumPy."""
