"""What a machine can measure, and whether its counters tell the truth.

Private: only the names in `uncore_plugin.__all__` are kept from release to release.
"""
