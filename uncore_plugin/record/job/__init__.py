"""A recording around a command: the election among ranks, the command, and signals."""
