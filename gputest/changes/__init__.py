"""What each case depended on, and whether any of that has changed. It knows nothing of pytest."""
