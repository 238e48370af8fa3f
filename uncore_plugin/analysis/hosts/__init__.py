"""Analyses one host at a time, in parallel, and joins the results."""
