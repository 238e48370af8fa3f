"""A recording's life: start, pause, stop, restore, recover.

Private: only the names in `uncore_plugin.__all__` are kept from release to release.
"""
