"""Summaries of a recording that is still running."""
