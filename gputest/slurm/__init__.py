"""A job array on Slurm: submitting it, following its tasks and joining their records."""
