"""The module that xdist sends to each worker to run."""

if __name__ == "__channelexec__":
    from gputest.runner.worker.process import run_session

    run_session(globals()["channel"])
