"""The kernel languages that gputest knows, each behind one protocol."""
