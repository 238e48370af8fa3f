"""The modules that are compiled from `cython/`.

Private: only the names in `uncore_plugin.__all__` are kept from release to release.
"""
