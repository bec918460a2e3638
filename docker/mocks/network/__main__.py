"""Runs the test that task.sh names."""

import sys

from mocks import guard
from mocks.network import nccl_tests, nvbandwidth, perftest

guard.require_bed()
tool, *arguments = sys.argv[1:]
if tool == "ib_write_bw":
    sys.exit(perftest.run(arguments))
if tool == "nvbandwidth":
    sys.exit(nvbandwidth.run(arguments))
sys.exit(nccl_tests.run(tool, arguments))
