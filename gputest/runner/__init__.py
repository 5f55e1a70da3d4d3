"""The processes of a run. The command supervises a server, which forks a controller and workers."""
