"""The binding of the OTF2 library."""
