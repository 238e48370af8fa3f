"""From spellings and metrics to encodings.

Private: only the names in `uncore_plugin.__all__` are kept from release to release.
"""
