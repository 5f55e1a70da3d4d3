"""`gputest watch`."""
