"""`--slurm`: what the submitting machine decides, and how it concludes."""
