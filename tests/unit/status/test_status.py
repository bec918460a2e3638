import html.parser
import json
from dataclasses import replace
from datetime import datetime
from itertools import pairwise

import pytest
from rich.text import Text

from driver.cluster import ClusterDriver
from made_up import DOUBLE_BIT, DRIVER_HANGS, ECC_OFF, FABRIC_DOWN, HELD_FOR_ECC, NO_ANSWER, REMAP_FAILED, SKEW
from smedic.control.manual import pauses
from smedic.control.manual.cases import note
from smedic.history import database
from smedic.model.cases import Card, Case, Period
from smedic.model.findings import warn
from smedic.model.records import Changes, JobProgress, ProgressSample, Timestamps
from smedic.report import status
from smedic.report.status_page import as_html, last_days
from smedic.slurm.accounting import JobRun
from smedic.slurm.jobs import Job, Share
from smedic.status.overview import Overview, _remarks
from smedic.status.views import view_of
from smedic.sweep import Mode
from smedic.util.words import moment

HOSTILE = '[bold]<script>alert("x")</script>\x1b[2J'


@pytest.fixture
def morning(fake):
    fake.slurm.jobs = (Job("812", "812", "RUNNING", fake.now + 4 * 3600, ("gpu01", "gpu02"), "ann"),)
    fake.slurm.hold("gpu06", "PSU swap")
    fake.slurm.hold("gpu07", "new cables", by="bob")
    pauses.pause(["gpu03"], fake.now + 86400, "cables", fake.context)
    for name, finding in {
        "gpu01": DOUBLE_BIT,
        "gpu03": SKEW,
        "gpu04": ECC_OFF,
        "gpu06": REMAP_FAILED,
        "gpu08": NO_ANSWER,
    }.items():
        fake.set(name, finding)
    fake.sweep(3)
    return fake


def lines(fake, capsys):
    status.show(Overview(fake.transaction()))
    return capsys.readouterr().out.splitlines()


def test_it_says_what_broke_whom_it_hurts_and_what_to_type(morning, capsys):
    paused = f'paused by alice until {moment(morning.now - 900 + 86400)}, "cables"'
    margin = " " * 22
    assert lines(morning, capsys) == [
        "leaf1  gpu[01-04]  D.Fw",
        "leaf2  gpu[05-08]  .hh?",
        ". 2 pass   w 1 warn   ? 1 unknown   F 1 failing in service   D 1 held by smedic   h 2 held by others",
        "",
        "Failing, and not out of service",
        f"  gpu03  10m  clock/skew: 412 s ahead of this host; {paused}",
        "         10m  case open; not acknowledged",
        "",
        "Out of service",
        f"  gpu01  10m  smedic  {HELD_FOR_ECC.removeprefix('smedic: ')}; draining: job 812 ends in 3h45m",
        f"{margin}job 812 of ann has probably hung. It ties up 16 GPUs on gpu[01-02]. Run: scontrol requeue 812",
        f"{margin}gpu-reset needs approval for ecc/uncorrectable (`smedic approve`)",
        "         10m          case open; not acknowledged",
        "  gpu06  15m  alice   PSU swap",
        f"{margin}fails ecc/remap-failed (replace): GPU 0 could not remap a row",
        "         15m          case open; not acknowledged",
        "  gpu07  15m  bob     new cables",
        f"{margin}passes all checks",
        "         15m          case open; not acknowledged",
        "",
        "Other open cases",
        "  gpu08  10m  case open; not acknowledged",
        "         10m  unknown ssh/timeout: no answer in 10 s",
        "",
        "Warnings and unknowns",
        "  gpu04  10m  warn ecc/off: GPU 0 has ECC off",
        "",
        "3 of 8 nodes and 24 of 64 GPUs are out of service.",
        "The last sweep was 0 s ago. Next: smedic node gpu01",
    ]


def test_a_narrow_terminal_breaks_no_entry_of_the_legend(morning, capsys, monkeypatch):
    for name, value in {"TTY_COMPATIBLE": "1", "TERM": "xterm", "COLUMNS": "60"}.items():
        monkeypatch.setenv(name, value)
    status.show(Overview(morning.transaction()))
    lines = Text.from_ansi(capsys.readouterr().out).plain.splitlines()
    assert lines[2:5] == [
        ". 2 pass            w 1 warn",
        "? 1 unknown         F 1 failing in service",
        "D 1 held by smedic  h 2 held by others",
    ]
    assert max(map(len, lines)) <= 60


def sections(fake):
    """The nodes of each section of the JSON that has any."""
    document = json.loads("".join(status.json_parts(Overview(fake.transaction()))))
    return {key: [row["nodes"] for row in rows] for key, rows in document["sections"].items() if rows}


def test_the_json_lists_a_node_in_every_section_that_concerns_it(morning):
    assert sections(morning) == {
        "hung_jobs": ["gpu01"],
        "failing": ["gpu03"],
        "out_of_service": ["gpu01", "gpu06", "gpu07"],
        "approvals": ["gpu01"],
        "other_holds": ["gpu06", "gpu07"],
        "cases": ["gpu[01,03,06-08]"],
        "problems": ["gpu04", "gpu08"],
        "paused": ["gpu03"],
    }


def test_a_hold_that_a_playbook_has_given_up_is_stuck_and_says_why_once(morning, capsys):
    morning.slurm.hold("gpu01", f"{HELD_FOR_ECC}; needs a person: the reset was refused")
    text = "\n".join(lines(morning, capsys))
    assert (text.count("needs a person: the reset was refused"), "smedic approve" in text) == (1, False)
    assert sections(morning)["stuck"] == ["gpu01"]


def test_a_hold_whose_grave_fault_was_cleared_does_not_simply_pass(morning, capsys):
    morning.set("gpu06")
    morning.sweep()
    assert "passes now, but had ecc/remap-failed (replace): GPU 0" in "\n".join(lines(morning, capsys))


def test_a_node_appears_once_with_its_hold_warning_note_and_pause(fake, capsys):
    fake.set("gpu01", SKEW, ECC_OFF)
    fake.sweep()
    note(["gpu01"], "NTP is down", "T-1", fake.context, ack=False)
    pauses.pause(["gpu01", "gpu02", "gpu03"], fake.now + 3600, "", fake.context)
    paused = f"paused by alice until {moment(fake.now + 3600)}"
    assert lines(fake, capsys)[4:-3] == [
        "Out of service",
        "  gpu01  0 s  smedic  clock/skew (fix): 412 s ahead of this host",
        f"                      sweeps do not resume it: {paused}",
        "         1 s          case open; ticket T-1; not acknowledged",
        "         1 s          warn ecc/off: GPU 0 has ECC off",
        "         0 s  alice   NTP is down",
        "",
        "Paused and silenced",
        f"  gpu[02-03]  {paused}",
    ]


def test_a_driver_that_hangs_is_one_row_and_the_json_has_every_finding(fake, capsys):
    fake.set("gpu01 gpu02", *DRIVER_HANGS)
    fake.sweep()
    assert [line for line in lines(fake, capsys) if "did not finish" in line] == [
        "  gpu[01-02]  1 s  unknown dcgm/timeout and 3 more: nvidia-smi did not finish in 30 s; 2 other tools hung too"
    ]
    findings = json.loads("".join(status.json_parts(Overview(fake.transaction()))))["nodes"][0]["findings"]
    assert sum(finding["code"] == "timeout" for finding in findings) == 4


def test_a_long_host_list_moves_no_column(capsys):
    fake = ClusterDriver(size=24)
    fake.set(" ".join(f"gpu{n:02}" for n in range(2, 24, 2)), ECC_OFF)
    fake.set("gpu01", NO_ANSWER)
    fake.sweep()
    assert lines(fake, capsys)[-6:-3] == [
        "  gpu01  1 s  unknown ssh/timeout: no answer in 10 s",
        "  gpu[02,04,06,08,10,12,14,16,18,20,22]",
        "         1 s  warn ecc/off: GPU 0 has ECC off",
    ]


def test_sweeps_that_have_stopped_come_before_all_else(morning, capsys):
    morning.now += 7200
    assert lines(morning, capsys)[-1] == "The last sweep was 2h00m ago, which is OVERDUE. Next: smedic doctor"


def test_a_first_look_is_not_denied_and_is_no_scheduled_sweep(fake, capsys):
    fake.sweep(mode=Mode())
    assert lines(fake, capsys)[-1] == "No scheduled sweep is on record. Next: smedic doctor"


def test_an_admins_look_neither_hides_that_nor_adds_hosts(morning):
    morning.now += 7200
    morning.set("laptop", NO_ANSWER)
    morning.sweep(mode=Mode(), only=[*morning.slurm.nodes, "laptop"])
    seen = Overview(morning.transaction())
    assert (seen.overdue, "laptop" in [view.name for view in seen.views]) == (True, False)


def test_nagios_alarms_until_the_remedy_and_then_warns_that_the_node_waits_for_a_person(fake):
    """Before 24.11, Slurm sets a drained node DOWN when it boots."""
    fake.set("gpu01", DOUBLE_BIT)
    fake.sweep()
    fake.set("gpu01")
    fake.sweep()
    assert status.for_nagios(Overview(fake.transaction()))[0].startswith("SMEDIC CRITICAL - 1 fail (gpu01)")
    fake.now += 60
    fake.slurm.boot("gpu01")
    fake.sweep()
    assert status.for_nagios(Overview(fake.transaction()))[0].startswith("SMEDIC WARNING - 1 warn (gpu01)")


@pytest.mark.parametrize(
    ("gpu", "expected"), [(2, {"2": "scancel 2"}), (None, {"1": "scontrol requeue 1", "2": "scontrol show job 2"})]
)
def test_on_a_shared_node_only_the_job_with_the_failed_gpu_is_given_up(fake, gpu, expected):
    fake.slurm.jobs = tuple(Job(n, n, "RUNNING", None, ("gpu01",), "ann", is_batch=n == "1") for n in "123")
    fake.slurm.shares = {n: {"gpu01": Share(1, frozenset({int(n)}))} for n in "12"} | {"3": {"gpu01": Share(0)}}
    fake.set("gpu01", replace(DOUBLE_BIT, gpu=gpu))
    fake.sweep()
    assert {one.job.id: one.command for one in Overview(fake.transaction()).hung} == expected


def likelihoods(fake):
    return {one.job.id: one.likely for one in Overview(fake.transaction()).hung}


@pytest.mark.parametrize(("minors", "expected"), [((0, 1, 2), {"2": True}), ((0, 2, 1), {"1": False, "2": False})])
def test_no_job_is_given_up_where_slurm_may_number_the_gpus_differently(fake, minors, expected):
    fake.slurm.jobs = tuple(Job(n, n, "RUNNING", None, ("gpu01",), "ann") for n in "12")
    fake.slurm.shares = {n: {"gpu01": Share(1, frozenset({int(n)}))} for n in "12"}
    cards = tuple(Card(n, f"0000:0{n}:00.0", None, None, None, minor=minor) for n, minor in enumerate(minors))
    fake.set("gpu01", DOUBLE_BIT, cards=cards)
    fake.sweep()
    assert likelihoods(fake) == expected


@pytest.mark.parametrize(
    ("started", "logged", "expected"),
    [(-600, [], {"1": True}), (600, [], {}), (-600, [warn("94", "contained", gpu=2).of("xid")], {"1": False})],
    ids=["during the job", "before the job", "contained"],
)
def test_counted_errors_hang_only_a_job_that_ran_when_they_rose(fake, started, logged, expected):
    fake.slurm.jobs = (Job("1", "1", "RUNNING", None, ("gpu01",), "ann"),)
    fake.slurm.runs = [JobRun("1", "1", "RUNNING", fake.now + started, None, ("gpu01",))]
    fake.set("gpu01", replace(DOUBLE_BIT, is_a_count=True), *logged)
    fake.sweep()
    fake.now += 900
    fake.sweep()
    assert likelihoods(fake) == expected


@pytest.mark.parametrize(
    ("gpu", "progress", "ago", "expected"),
    [
        (1, JobProgress.WORKING, 0, {}),
        (1, JobProgress.IDLE, 0, {"1": True}),
        (1, JobProgress.UNKNOWN, 0, {"1": True}),
        (None, JobProgress.HUNG, 0, {"1": True}),
        (None, JobProgress.IDLE, 0, {"1": False}),
        (1, JobProgress.WORKING, 100, {"1": True}),
    ],
    ids=["works on", "idle", "blind", "waits, whosever GPU it is", "idle, on a GPU in doubt", "from before the fault"],
)
def test_a_sample_of_the_job_decides_whether_it_has_hung(fake, gpu, progress, ago, expected):
    fake.slurm.jobs = (Job("1", "1", "RUNNING", None, ("gpu01",), "ann"),)
    fake.slurm.shares = {"1": {"gpu01": Share(1, frozenset({1}))}}
    samples = [ProgressSample(fake.now + 300 - ago, (1,), progress), ProgressSample(fake.now + 301, (2,), progress)]
    fake.set("gpu01", replace(DOUBLE_BIT, gpu=gpu), progress=tuple(samples))
    fake.sweep()
    assert likelihoods(fake) == expected

    fake.slurm.runs = [JobRun("1", "1", "RUNNING", fake.now + 5, None, ("gpu01",))]
    assert likelihoods(fake) == {"1": gpu is not None}  # The sample was of the job before.


def test_holds_are_shown_even_if_the_history_is_damaged(morning, capsys):
    (morning.folder / "history.db").write_bytes(b"\xff" * 8192)
    text = "\n".join(lines(morning, capsys))
    assert ("3 of 8 nodes" in text, "history.db is damaged" in text, "PSU swap" in text) == (True, True, True)


def test_a_large_cluster_fits_a_screen(monkeypatch, capsys):
    fake = ClusterDriver(size=96)
    fake.set("gpu50", SKEW)
    fake.sweep()
    healthy, sick, *_ = lines(fake, capsys)
    assert (healthy.split(), sick.split()) == (
        ["leaf[1-12,14-24]", "all", "92", "nodes", "pass"],
        ["leaf13", "gpu[49-52]", ".D.."],
    )


def test_the_json_has_the_same(morning):
    document = json.loads("".join(status.json_parts(Overview(morning.transaction()))))
    first = document["nodes"][0]
    assert (document["gpus_out_of_service"], document["hung_jobs"][0]["command"]) == (24, "scontrol requeue 812")
    assert (first["condition"], first["switch"], first["held_by"]) == ("held-by-smedic", "leaf1", "smedic")
    assert datetime.fromisoformat(first["held_since"]).timestamp() == morning.now - 600


class Page(html.parser.HTMLParser):
    def __init__(self, fake):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(as_html(Overview(transaction := fake.transaction()), transaction))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_the_page_stands_alone_and_links_each_node_to_its_findings(morning):
    page = Page(morning)
    addresses = {its.get("href") or its.get("src") for _, its in page.tags} - {None, "data:,"}
    assert addresses == {f"#{its['id']}" for tag, its in page.tags if tag == "article"}
    assert (len(addresses), "GPU 2 has 3 double-bit errors" in page.text) == (8, True)
    assert ("rect", "unplanned") in {(tag, its.get("class")) for tag, its in page.tags}


def test_text_stays_text_on_the_terminal_and_the_page(fake, capsys):
    fake.slurm.hold("gpu01", HOSTILE)
    fake.set("gpu02", replace(ECC_OFF, message=HOSTILE))
    fake.sweep()
    page, shown = Page(fake), HOSTILE.replace("\x1b", r"\x1b")
    assert sum(line.endswith(shown) for line in lines(fake, capsys)) == 2
    assert ("script" in {tag for tag, _ in page.tags}, "\x1b" in page.text, shown in page.text) == (False, False, True)


def test_every_table_of_the_page_has_headings_and_the_legend_has_no_cells(morning):
    tags = Page(morning).tags
    after_tables = {after for (tag, _), (after, _) in pairwise(tags) if tag == "table"}
    assert (after_tables, {tag for tag, its in tags if its.get("class") == "cell held-by-smedic"}) == ({"thead"}, {"a"})


def test_availability_is_the_share_of_gpu_time_since_the_history_began(fake):
    def at(day, hour):
        return datetime(2026, 12, day, hour).timestamp()

    outages = {"gpu01": Period(at(23, 18), at(25, 3)), "gpu02": Period(at(20, 0), at(23, 12))}
    cases = [Case(name, one.began, gpus=32, outages=(one,), closed=one.ended) for name, one in outages.items()]
    fake.folder.mkdir(parents=True, exist_ok=True)
    database.commit(fake.folder, Changes(closed=cases, timestamps=Timestamps(began=at(23, 12))))
    fake.leap = at(25, 12) - fake.now
    days = [day.availability for day in last_days(fake.transaction(), fake.clock.now())]
    assert (len(days), days[-4:]) == (30, [None, 0.75, 0.5, 0.875])


def test_a_node_with_two_faults_shows_both(fake):
    fake.set("gpu01", DOUBLE_BIT, FABRIC_DOWN)
    fake.sweep()
    remark = next(_remarks(view_of("gpu01", fake.transaction()), [], None))
    assert remark.text.endswith(f"{DOUBLE_BIT.message}; also fails {FABRIC_DOWN.label}")


def test_a_reason_loses_its_full_stop_where_more_follows(fake):
    fake.set("gpu01", DOUBLE_BIT, FABRIC_DOWN)
    fake.sweep()
    fake.slurm.hold("gpu01", f"{fake.slurm.holds['gpu01']}; needs a person: replace the part.")
    remark = next(_remarks(view_of("gpu01", fake.transaction()), [], None))
    assert remark.text.endswith(f"replace the part; also fails {FABRIC_DOWN.label}")
