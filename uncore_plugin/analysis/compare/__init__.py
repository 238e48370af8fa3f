"""Compares runs: differences, and the spread of repeated runs."""
