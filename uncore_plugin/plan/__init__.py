"""From encodings to a plan: counters, filters and groups.

Private: only the names in `uncore_plugin.__all__` are kept from release to release.
"""
