"""Metrics: their files and their formulas."""
