"""Who did what at each moment: marked regions and call-stack samples, as columns of one design matrix."""
