"""`gputest init`: looks at a project, and writes its configuration and a pipeline."""
