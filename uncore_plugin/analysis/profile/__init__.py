"""A host's one table of estimates, and the queries that filter and group it."""
