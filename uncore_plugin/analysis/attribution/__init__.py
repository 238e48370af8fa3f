"""Divides each series among regions: occupancy, then a method, then rows."""
