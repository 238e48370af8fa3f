"""What the figures mean, in sentences. docs/findings.md has the thresholds."""
