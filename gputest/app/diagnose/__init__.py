"""`repro --diagnose`: experiments on one case, and what they show."""
