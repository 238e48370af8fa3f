"""One module a subcommand: it parses, calls and prints."""
