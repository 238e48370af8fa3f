"""From a recording's chunks to an OTF2 archive."""
