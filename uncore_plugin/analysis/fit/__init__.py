"""The methods that divide a series among the evidence. docs/method.md has the equations."""
