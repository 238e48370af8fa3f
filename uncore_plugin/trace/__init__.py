"""OTF2 writing, reading and merging.

Private: only the names in `uncore_plugin.__all__` are kept from release to release.
"""
