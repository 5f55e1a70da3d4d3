"""The private names of other libraries that gputest uses, one file for each library."""
