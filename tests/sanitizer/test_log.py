"""The forms that NVIDIA's manual and public bug reports show."""

import pytest

from gputest.sanitizer.log import parse

HOST_FRAMES = "    Saved host backtrace up to driver entry point at kernel launch time\n" + (
    "        Host Frame: launch [0x9544e] in launcher.py:5\n" * 200
)


def read(text):
    return parse("".join(f"========= {line}\n" for line in text.splitlines()))


@pytest.mark.parametrize(
    ("record", "headline"),
    [
        (
            "Invalid __global__ read of size 16 bytes\n    at gemm+0xec0 in /my src/k.py:43",
            "Invalid __global__ read of size 16 bytes at /my src/k.py:43",
        ),
        (
            "Invalid __shared__ read of size 4 bytes\n    at 0xda0 in /src/k.py:175:gemm",
            "Invalid __shared__ read of size 4 bytes at /src/k.py:175",
        ),
        (
            "Uninitialized __global__ memory read of size 4 bytes\n    at add(int *, int)+0x60",
            "Uninitialized __global__ memory read of size 4 bytes in add(int *, int)",
        ),
        (
            "Barrier error detected. Invalid arguments\n    at __cuda_sm70_warpsync+0x30\n"
            "    Device Frame:__syncwarp(int)+0xf0 in /cuda/include/sm_30_intrinsics.hpp:110\n"
            "    Device Frame:scan(int *)+0x3c0 in scan.cu:48",
            "Barrier error detected. Invalid arguments at scan.cu:48",
        ),
        (
            "Error: Race reported between Write access at sum(int *)+0x90 in s.cu:41\n"
            "    and Read access at sum(int *)+0x100 in s.cu:51 [508 hazards]",
            "Race reported at s.cu:41 and s.cu:51",
        ),
        (
            "Error: No attachable process found. compute-sanitizer timed-out.",
            "No attachable process found. compute-sanitizer timed-out.",
        ),
    ],
)
def test_a_headline_says_what_and_where(record, headline):
    found = read(f"COMPUTE-SANITIZER\n{record}\n{HOST_FRAMES}\nERROR SUMMARY: 1 error").digest()
    assert (found.headline, found.text) == (f"Sanitizer: {headline}", record)


def test_a_finding_with_a_line_leads_and_many_kinds_are_cut_short():
    reads = "".join(f"Invalid read\n    at k+0x10 in k.py:{line}\n\n" for line in range(20))
    found = read(f"Warning: Maximum number of hazards reached.\n\n{reads}").digest()
    assert found.headline == "Sanitizer: Invalid read at k.py:0"
    assert found.text.endswith("k.py:4\n\n[and 16 more of other kinds or places]")


def test_remarks_and_failed_calls_are_no_findings():
    log = read(
        "COMPUTE-SANITIZER\n"
        f"Program hit CUDA_ERROR_NOT_FOUND (error 500) on CUDA API call to cuInit.\n{HOST_FRAMES}\n"
        "Error: process didn't terminate successfully\n    The application may have hit an error\n"
        "Target application returned an error\n"
        "ERROR SUMMARY: 1 error"
    )
    assert (log.findings, log.errors, log.api_errors) == ([], 1, 1)


@pytest.mark.parametrize(
    ("ending", "errors"),
    [
        ("Target application terminated before first instrumented API call", None),
        ("RACECHECK SUMMARY: 0 hazards displayed (0 errors, 0 warnings)", 0),
        ("RACECHECK SUMMARY: 1 hazard displayed (0 errors, 1 warning)", 1),
        ("ERROR SUMMARY: 1,300 errors\nERROR SUMMARY: 1200 errors were not printed.", 1300),
    ],
)
def test_the_summary_is_counted(ending, errors):
    log = read(ending)
    assert (log.findings, log.errors) == ([], errors)
