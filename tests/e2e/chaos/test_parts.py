"""How a long fault test is split, resumed and added up. The records are made up, and the observer is real."""

import json
import multiprocessing
import shutil
from contextlib import nullcontext

import pytest

import chaos.parts
from bed.layout import CHECKOUT
from bed.runtime import BedError
from chaos.cluster import ChaosCluster
from chaos.parts import run_parts, split, summary

FILES = ("calls.log", "controller.log", "outages.log", "jobs.log")


def write_records(folder, rounds, log=""):
    folder.mkdir(exist_ok=True)
    run = {"kind": "run", "id": 1, "command": "status", "code": 0, "report": None, "log": log, "began": 1, "at": 2}
    events = [{"kind": "cluster", "partitions": {}}, run, *[{"kind": "round"}] * rounds]
    (folder / "events.jsonl").write_text("".join(f"{json.dumps(event)}\n" for event in events))
    for name in FILES:
        (folder / name).touch()
    shutil.copy(CHECKOUT / "docker/chaos/settings.yaml", folder)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs five rounds in three parts, with the seeds 7 to 9. `trouble` takes a seed, and may give smedic's log."""

    def run(trouble=lambda seed: "", parallel=1, resume=False):
        def run_rounds(folder, seed, rounds):
            write_records(folder, rounds, trouble(seed))

        monkeypatch.setattr(ChaosCluster, "open", lambda folder, debian: nullcontext(folder))
        monkeypatch.setattr(chaos.parts, "run_rounds", run_rounds)
        parts = split(tmp_path, 12, first_seed=7, rounds=5, part_rounds=2)
        run_parts(parts, parallel, resume=resume)
        lines, has_passed = summary(parts)
        return "\n".join(lines), has_passed

    return run


def lose_the_second_bed(seed):
    if seed == 8:
        raise BedError("the test bed has ended")
    return ""


def test_parts_run_at_once_and_add_up(run, tmp_path):
    all_running = multiprocessing.get_context("fork").Barrier(3)
    text, has_passed = run(lambda seed: str(all_running.wait(60)), parallel=3)
    assert has_passed
    assert text.startswith("5 rounds. Runs: 3 status")
    assert "0 races, in 3 runs" in text
    assert (tmp_path / "debian12-seed9-rounds1/verdict.txt").read_text().startswith("1 rounds. Runs: 1 status")


def test_a_breach_names_its_part_and_outlasts_a_resume(run):
    text, has_passed = run(lambda seed: "Traceback" if seed == 8 else "")
    assert not has_passed
    assert text.startswith("debian12-seed8-rounds2: BREACH")
    assert run(resume=True) == (text, False)


def test_a_part_that_fails_stops_no_other_and_is_the_only_one_to_run_on_a_resume(run):
    text, has_passed = run(lose_the_second_bed)
    assert not has_passed
    assert text.startswith("debian12-seed8-rounds2: UNFINISHED")
    assert "\n3 rounds." in text
    text, has_passed = run(lambda seed: "" if seed == 8 else "Traceback", resume=True)
    assert has_passed
    assert text.startswith("5 rounds.")


def test_without_a_resume_an_earlier_result_does_not_count(run):
    assert run()[1]
    assert not run(lose_the_second_bed)[1]
