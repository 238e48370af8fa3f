"""Rates, derived metrics and attribution to regions.

Private: only the names in `uncore_plugin.__all__` are kept from release to release.
"""
