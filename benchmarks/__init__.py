"""`make bench` runs all of these, and `python -m benchmarks NAME...` some. docs/performance.md has the method."""
