"""The one sampler: by time, by count, of addresses and of branches."""
