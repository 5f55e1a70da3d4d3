"""What the processes of a run send one another."""
