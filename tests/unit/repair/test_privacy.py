"""Parameters, a command's output and users' jobs are for admins."""

import pytest

from smedic.history import database
from smedic.slurm.jobs import Job

HEAD = "summary: s\nparameters: {url: {}, ticket: {default: RMA-4711}, path: {type: path, default: /scratch}}\nsteps: "


def readable_by_all(fake):
    files = [path for path in fake.folder.rglob("*") if path.is_file() and path.stat().st_mode & 0o004]
    assert files
    return b"".join(path.read_bytes() for path in files).decode("latin-1")


@pytest.mark.parametrize("exit_code", [0, 1, 75])
@pytest.mark.parametrize(
    "steps",
    [
        "run: curl $url, resume: got $url and $output",
        "run: {command: curl $url, title: $url}, resume",
        "run: curl $url, notify: $url $output, hold: $url $output",
        "run: {command: curl $url, escalate: replace}, approve: $url $output, resume",
        "run: {command: curl $url, optional: true, retries: 1}, resume",
    ],
)
def test_they_reach_no_reason_no_message_and_no_file_that_everyone_reads(fake, runner, steps, exit_code):
    runner.configure(notify={"urls": "json://localhost"})
    runner.write("fetch", f"{HEAD}[drain, wait, {steps}]")
    runner.exit_code = exit_code
    runner.run("fetch", values={"url": "https://TOKEN@repo"})
    public = " ".join([readable_by_all(fake), *runner.told, *fake.slurm.controller.log])
    assert ("TOKEN" in public, "it said" in public) == (False, False)
    assert "it said" in " ".join([runner.ending()[1], *(event.private or "" for event in database.events(fake.folder))])


def test_a_ticket_and_a_path_may_be_told(fake, runner):
    runner.write("fetch", f"{HEAD}[drain, hold: $ticket $path $url]")
    runner.run("fetch", values={"url": "TOKEN"})
    assert fake.slurm.holds["gpu01"].endswith("needs a person: RMA-4711 /scratch $url")
    assert (fake.case().ticket, runner.ending()[1]) == ("RMA-4711", "RMA-4711 /scratch TOKEN")


def test_which_job_a_repair_waits_for_is_not_in_the_public_files(fake, runner):
    fake.slurm.jobs = (Job("job-812", "812", "RUNNING", None, ("gpu01",), "ann"),)
    fake.slurm.hold("gpu01", "smedic: ecc/uncorrectable (reset): it broke")
    fake.sweep()
    runner.remediate()
    assert ("job-812" in runner.ending()[1], "job-812" in readable_by_all(fake)) == (True, False)


@pytest.mark.parametrize(
    ("command", "title"),
    [
        ("curl -u ops:TOKEN repo", "run curl"),
        ("# TOKEN\\n/opt/bin/flash TOKEN", "run /opt/bin/flash"),
        ("KEY=$(echo TOKEN now) curl repo", "run a command"),
        ("export KEY=TOKEN", "run a command"),
    ],
)
def test_a_default_title_names_no_more_than_the_program(fake, runner, command, title):
    runner.write("fetch", f'summary: s\nsteps: [drain, wait, run: "{command}", resume]')
    (runner.folder / "fetch.yaml").chmod(0o600)
    runner.exit_code = 1
    runner.run("fetch")
    assert f"fetch: {title} failed" in fake.slurm.holds["gpu01"]
    assert "TOKEN" not in " ".join([readable_by_all(fake), *runner.told])
