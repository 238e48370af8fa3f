"""Addresses to functions and lines, and stacks to return addresses.

Private: only the names in `uncore_plugin.__all__` are kept from release to release.
"""
