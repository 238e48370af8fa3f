"""Chips, registers, metrics and corrections, as TOML.

Private: only the names in `uncore_plugin.__all__` are kept from release to release.
"""
