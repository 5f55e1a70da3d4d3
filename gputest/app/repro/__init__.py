"""`repro`: what a run notes so that it can be repeated, and how it is."""
