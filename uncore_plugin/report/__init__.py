"""Terminal summaries, plots, HTML and exports.

Private: only the names in `uncore_plugin.__all__` are kept from release to release.
"""
