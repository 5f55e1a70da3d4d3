"""What runs leave for later ones: seeds, open failures, each case's last results, and timings."""
