"""What a recording stores. docs/trace-format.md is the specification."""
