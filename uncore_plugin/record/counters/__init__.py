"""Opening counters, and wiring them to the sampler."""
