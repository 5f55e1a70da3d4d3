"""What the commands do. It runs in the command's own process, where no test code does."""
