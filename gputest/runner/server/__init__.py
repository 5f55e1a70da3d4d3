"""The fork server: it preloads the libraries, and forks, reaps and kills the other processes."""
