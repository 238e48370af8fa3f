"""The `uncore-trace` command, one module a subcommand.

Private: only the names in `uncore_plugin.__all__` are kept from release to release.
"""
