"""The classes behind the public Python names.

Private: only the names in `uncore_plugin.__all__` are kept from release to release.
"""
