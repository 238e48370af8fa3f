"""A trace's series: loading, modes, totals, derived metrics and limits."""
