import json
from textwrap import fill

import pytest
from hypothesis import given

from damage import briefly, garbled
from printed import nccl
from smedic.nettest.model import Outcome, Round
from smedic.nettest.results import result_of, result_of_run
from smedic.parsers.nccl_tests import is_nccl_tests, parse_runs

OLD_DEVICES = "".join(f"#   Rank  {n} Pid 7 on gpu01 device  {n} [0x1b] A100-SXM4-40GB\n" for n in range(8))
OLD_HALVES = "time algbw busbw error time algbw busbw error\n"
PAIR = nccl.start("gpu01", "gpu02")
DEVICES = PAIR.removesuffix(nccl.HEADER)
INFO = "gpu01:41:42 [0] NCCL INFO Connected all rings\n"
WARNING = "\n[2026-01-28 14:50:17] gpu01:41:42 [0] init.cc:12 NCCL WARN slow\n"
TIMINGS = "i_min i_max i_p99 i_cv%"
LAYOUTS = {
    "to 2.11, all_reduce": (
        f"{OLD_DEVICES}# size count type redop {OLD_HALVES} 4096 1024 float sum 64 134.4 235.2 2e-07 6 134 235 2e-07\n",
        ("all_reduce", 8, 235.2),
    ),
    "to 2.11, all_gather": (
        f"{OLD_DEVICES}# size count type {OLD_HALVES} 4096 128 float 33646 255.3 223.4 0e+00 32670 262 230 0e+00\n",
        ("all_gather", 8, 223.4),
    ),
    "to 2.11, broadcast": (
        f"{OLD_DEVICES}# size count type root {OLD_HALVES} 4096 1024 float 0 37000 232.1 232.1 N/A 37000 231 231 N/A\n",
        (None, 8, 232.1),
    ),
    "a time with an exponent": (
        f"{PAIR} 4096 1024 double none -1 1.6e+07 1.16 1.09 0 1.7e+07 1.10 1.03 N/A\n",
        ("alltoall", 16, 1.09),
    ),
    "-S 1": (
        f"{PAIR} 4096 1024 float none -1 9 97.9 91.8 0 9 97 91 N/A  2026-01-28 14:50:17\n",
        ("alltoall", 16, 91.8),
    ),
    "-I 1": (
        f"{DEVICES}# size count type redop root time algbw busbw #wrong {TIMINGS} time algbw busbw #wrong {TIMINGS}\n"
        " 4096 1024 float none -1 9 97.9 91.8 0 8 10 10 1.5 9 97 91 0 8 10 10 1.5\n",
        ("alltoall", 16, 91.8),
    ),
    "one half, from rccl-tests": (
        f"{DEVICES}# size count type redop root time algbw busbw #wrong\n 4096 1024 float sum -1 9 97.9 91.8 0\n"
        "# Errors with asterisks indicate errors that have exceeded the maximum threshold.\n",
        ("alltoall", 16, 91.8),
    ),
    "a row that the log has split": (
        f"{PAIR} 4096 1024 float none -1{INFO} 9 97.9 91.8 0{WARNING}{INFO} 9 97 91 N/A\n",
        ("alltoall", 16, 91.8),
    ),
    "a row that a mail has wrapped": (f"{PAIR}{fill(nccl.row(4096, 91.8), 72)}\n", ("alltoall", 16, 91.8)),
    "cycles": (PAIR + nccl.row(4096, 90) + nccl.row(8, 0) + nccl.row(4096, 92), ("alltoall", 16, 91)),
}


@pytest.mark.parametrize("label", ["", " 0: ", "[1,0]<stdout>:"])
@pytest.mark.parametrize(("text", "expected"), LAYOUTS.values(), ids=LAYOUTS)
def test_every_layout_gives_the_bandwidth_at_the_largest_size(text, expected, label):
    (run,) = parse_runs("".join(label + line for line in (text + nccl.FOOTER).splitlines(keepends=True)))
    assert (run.collective, run.ranks, run.busbw) == expected
    assert (run.size, result_of_run(run).outcome) == (4096, Outcome.DONE)


def test_a_run_that_stops_does_not_swallow_the_next():
    unnamed = nccl.log("gpu03", "gpu04").partition("devices\n")[2]
    runs = parse_runs(DEVICES + unnamed + nccl.log("gpu01", test="all_reduce"))
    assert [(run.hosts, run.failed_checks) for run in runs] == [
        (("gpu01", "gpu02"), None),
        (("gpu03", "gpu04"), 0),
        (("gpu01",), 0),
    ]


def test_json_counts_the_gpus_of_each_process_and_keeps_nothing_of_the_environment():
    half = {"time": 9.0, "alg_bw": 275.0, "bus_bw": 481.5, "nwrong": 0}
    text = json.dumps(
        {
            "args": ["/opt/all_reduce_perf_mpi", "-g", "8"],
            "env": ["TOKEN=hunter2"],
            "nccl_version": 22807,
            "config": {"ngpus": 8, "devices": [{"rank": 0, "hostname": "gpu01", "device": 0, "device_info": "H100"}]},
            "results": [{"size": 4096, "redop": "sum", "out_of_place": half, "in_place": half | {"nwrong": None}}],
            "out_of_bounds": {"count": 0, "okay": "true"},
            "errors": [""],
        }
    )
    (run,) = parse_runs(text)
    assert (run.program, run.hosts, run.ranks, run.busbw, run.failures) == ("all_reduce", ("gpu01",), 8, 481.5, ())
    assert "hunter2" not in repr(run)
    assert is_nccl_tests(text[:-20])
    assert parse_runs(text[:-20]) == []


NETWORK_ERROR = "gpu02: Test NCCL failure common.cu:401 'remote process exited or there was a network error / '\n"
WHOLE = nccl.log("gpu01", "gpu02")
ENDINGS = {
    "whole": (WHOLE, False, "done", ""),
    "below NCCL_TESTS_MIN_BW": (WHOLE.replace("4.79995 ", "4.8 FAILED"), False, "done", ""),
    "wrong in a row": (PAIR + nccl.row(8, 1, wrong="1.67772e+07"), True, "wrong-values", "16777200 elements"),
    "wrong in the footer": (WHOLE.replace("0 OK", "4 FAILED"), False, "wrong-values", "4 failed checks"),
    "stopped": (PAIR + nccl.row(8, 1), True, "hang", "output stops"),
    "-T": (f"{PAIR}gpu02: Test timeout (60s) common.cu:401\n", False, "hang", "60 s (noticed by gpu02)"),
    "an error in mid-row": (f"{PAIR} 8 2 float none -1 {NETWORK_ERROR}", False, "error", "error (noticed by gpu02)"),
    "a crash": (f"{PAIR}Segmentation fault\n", False, "error", "Segmentation fault"),
    "a busy GPU": (f"{PAIR}gpu01: Test CUDA failure common.cu:9 'out of memory'\n", False, "not-run", "out of memory"),
    "MPI hangs": ("", True, "not-run", "did not start in time"),
    "an unknown option": ("invalid option 'T'\nUSAGE: alltoall_perf\n", False, "not-run", "invalid option 'T'"),
    "no MPI": (nccl.log("gpu01", gpus=1) + nccl.log("gpu02", gpus=1), False, "not-run", "build nccl-tests with MPI"),
    "one host": (nccl.log("gpu01", gpus=16), False, "not-run", "16 ranks on 1 host, not 16 on 2"),
}


@pytest.mark.parametrize(("text", "timed_out", "outcome", "detail"), ENDINGS.values(), ids=ENDINGS)
def test_the_outcome_of_a_launch_comes_from_its_output(text, timed_out, outcome, detail):
    round = Round(3, (("a", "b"),), is_repeat=True)
    result = result_of(text, ("a", "b"), round, test="alltoall", ranks=16, timed_out=timed_out)
    assert (result.nodes, result.outcome, result.round, result.is_repeat) == (("a", "b"), outcome, 3, True)
    assert detail in result.detail


def test_a_split_test_is_not_taken_for_a_whole_one():
    (run,) = parse_runs(nccl.log("gpu01", "gpu02", test="all_reduce").replace("Group  0", "Group  1", 8))
    assert result_of_run(run).test == "all_reduce in 2 groups"


@briefly
@given(garbled(WHOLE))
def test_damaged_output_has_a_bandwidth_only_if_it_is_done(text):
    results = [result_of_run(run) for run in parse_runs(text) if run.devices]
    assert all((result.outcome is Outcome.DONE) == bool(result.busbw) for result in results)
