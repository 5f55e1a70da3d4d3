"""Counts page faults, of which each new block of frames costs one."""

import resource

from gputest.frames import in_one_block


def descend(depth):
    return depth and descend(depth - 1)


def faults_in_deep_calls(*, times):
    before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
    for _ in range(times):
        descend(600)
    return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before


def test_deep_calls_map_no_new_memory():
    assert in_one_block(faults_in_deep_calls)(times=1000) < 500
