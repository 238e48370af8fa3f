"""From any OTF2 archive to arrays."""
