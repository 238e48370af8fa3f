"""What the machine has: packages, dies, PMUs and boxes, read from a root folder that is passed in.

Private: only the names in `uncore_plugin.__all__` are kept from release to release.
"""
