"""The probe's own shell runs here, with made-up tools, so that the node's filter and the parser are tested together."""

import os
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest

import shell
from judging import brief, judged, read
from made_up import node
from mocks import processes
from printed.system import state
from smedic.api import Node, System
from smedic.collect.inspection.saved import inspect
from smedic.model.probes import PROBES
from smedic.parsers.system import _THREADS
from smedic.settings.schema import Settings

CLEAN, DAY = ["pass ok"], 86400
DIMM = "EDAC MC0: 1 UE memory read error on CPU_SrcID#0_MC#0_Chan#1_DIMM#0 (channel:1 slot:0 page:0x37 offset:0x0)"
BAD_MEMORY = ["fail memory-error reboot"]
PORT = "pcieport 0000:80:01.0:"
FATAL = "mlx5_core 0000:81:00.0: PCIe Bus Error: severity=Uncorrectable (Fatal), type=Inaccessible"
NOT_FATAL = "nvidia 0000:81:00.0: AER: PCIe Bus Error: severity=Uncorrected (Non-Fatal), type=Transaction Layer"
CONTAINED = f"{PORT} DPC: containment event, status:0x1f01 source:0x0000"
LOST = f"{PORT} AER: device recovery failed"
XFS = "XFS ({}): Filesystem has been shut down due to log error (0x2)."
EXT4 = "EXT4-fs ({}): Remounting filesystem read-only"
SECTOR = "critical medium error, dev {}, sector 81920 op 0x0:(READ) flags 0x0 phys_seg 1 prio class 2"
DEAD = "nvme {}: Disabling device after reset failure: -19"
MCE = "mce: [Hardware Error]: CPU 3: Machine Check{}: 7 Bank 1: {}d80000000100134"
BLOCK_DEVICES = """\
loop0  loop  /mnt/image
dm-9 loop0 crypt  /mnt/secret
sda  disk sata\x20
sda1 sda part  /boot
sdb  disk usb /media
sdc  disk iscsi /san
sdd  disk  /unclear
sde  disk sas\x20
vda  disk  /cloud
nvme0n1  disk nvme\x20
md0 nvme0n1 raid1  /
nvme1n1  disk nvme\x20
md0 nvme1n1 raid1  /
nvme2n1  disk nvme\x20
md1 nvme2n1 raid0\x20\x20
dm-0 md1 lvm  /raid
nvme3n1  disk nvme /remote
"""
CONTROLLERS = "".join(f"/sys/class/nvme/nvme{n}/transport:{how}\n" for n, how in enumerate([*["pcie"] * 3, "rdma"]))


def stamped(*messages, at=4000):
    return "".join(f"[{at + n:12.6f}] {message}\n" for n, message in enumerate(messages))


@pytest.fixture
def probe(tmp_path):
    """Runs the probe where `ps` lists these threads, each as (pid, parent, state, name), beside process 1."""

    def probe(log="", threads=((900, 1, "Ss", "slurmd"), (901, 1, "Sl", "munged")), **tools):
        rows = "".join(f"{pid} {pid} {parent} 0 {stat} {name}\n" for pid, parent, stat, name in threads)
        texts = {"dmesg": log, "ps": f"1 1 0 0 Ss systemd\n{rows}", "lsblk": BLOCK_DEVICES, "nvme": CONTROLLERS}
        for name, text in texts.items():
            (tmp_path / f"{name}.txt").write_text(text)
        usual = {name: f"cat {tmp_path}/{name}.txt" for name in ("dmesg", "ps", "lsblk")}
        grep = f'case $1 in -sH) cat {tmp_path}/nvme.txt ;; *) PATH=/usr/bin:/bin exec grep "$@" ;; esac'
        shell.install(tmp_path, **usual | {"grep": grep, "systemctl": "exit 1", "munge": "exit 0"} | tools)
        fact = PROBES[System].read(shell.run(PROBES[System].command, tmp_path))
        return replace(fact, boot=replace(fact.boot, uptime=5000))

    return probe


def verdict(fact, in_slurm=None, **settings):
    return brief(judged("system", {System: fact, Node: in_slurm}, **settings))


LOGS = [
    ([DIMM], "fail memory-error reboot"),
    (["EDAC MC0: 1 UE unknown on unknown memory ( page:0x1251d6 offset:0x0 grain:1)"], "fail memory-error reboot"),
    (["mce: Uncorrected hardware memory error in user-access at 3710b3400"], "fail memory-error reboot"),
    (["Memory failure: 0x3710b3: recovery action for reserved kernel page: Ignored"], "fail memory-error reboot"),
    (["Memory failure: 0x3710b3: recovery action for free buddy page: Recovered"], "warn memory-error"),
    ([DIMM.replace("UE", "CE"), "mce: [Hardware Error]: Machine check events logged"], "pass ok"),
    ([MCE.format(" Exception", "b")], "fail machine-check reboot"),
    ([MCE.format("", "b")], "warn machine-check"),
    ([MCE.format("", "9"), MCE.format(" Exception", "d")], "pass ok"),
    (["[Hardware Error]: Uncorrected, software restartable error."], "fail machine-check reboot"),
    (["[Hardware Error]: Deferred error, no action required."], "warn machine-check"),
    (["[Hardware Error]: Corrected error, no action required."], "pass ok"),
    (["{1}[Hardware Error]: event severity: fatal"], "fail machine-check reboot"),
    (["{1}[Hardware Error]: event severity: recoverable"], "warn machine-check"),
    (["{1}[Hardware Error]: event severity: corrected", "{1}[Hardware Error]:  Error 0, type: fatal"], "pass ok"),
    (["BERT: Error records from previous boot:", "[Hardware Error]: event severity: fatal"], "warn last-boot"),
    ([FATAL, LOST], "fail pcie-error reboot"),
    ([CONTAINED, LOST, NOT_FATAL, LOST], "fail pcie-error reboot"),
    ([FATAL, f"{PORT} AER: device recovery successful", NOT_FATAL, LOST], "warn pcie-error"),
    ([CONTAINED, LOST, f"{PORT} pciehp: Slot(3): Card not present"], "warn pcie-error"),
    ([f"{PORT} PCIe Bus Error: severity=Corrected, type=Physical Layer, (Receiver ID)"], "pass ok"),
    ([f"{PORT} DPC: error containment capabilities: Int Msg #0, RPExt+ PoisonedTLP+"], "pass ok"),
    ([SECTOR.format("nvme2n1")], "fail disk-error replace"),
    ([SECTOR.format("nvme2c2n1")], "fail disk-error replace"),
    ([f"blk_update_request: {SECTOR.format('sda')}"], "fail disk-error replace"),
    *(([SECTOR.format(disk)], "warn disk-error") for disk in ("nvme0n1", "sdd", "sde", "sdz")),
    ([SECTOR.format(disk) for disk in ("loop0", "loop7", "sr0", "sdb", "sdc", "vda", "nbd0", "nvme3n1")], "pass ok"),
    (["I/O error, dev sda, sector 0 op 0x0:(READ) flags 0x0 phys_seg 1 prio class 2"], "warn disk-error"),
    (["critical target error, dev sda, sector 8 op 0x3:(DISCARD) flags 0x0 phys_seg 1 prio class 2"], "pass ok"),
    ([DEAD.format("nvme2")], "fail disk-error reboot"),
    (["nvme nvme1: Removing after probe failure status: -19"], "warn disk-error"),
    ([DEAD.format("nvme7"), XFS.format("nvme7n1p1")], "fail file-system reboot, warn disk-error"),
    ([EXT4.format("md0")], "fail file-system reboot"),
    ([XFS.format("dm-0")], "fail file-system reboot"),
    (["XFS (sda1): Metadata I/O Error (0x1) detected at xfs_f+0x1/0x2 (a.c:1).  Shutting down filesystem."],
     "fail file-system reboot"),
    ([XFS.format("dm-5")], "warn file-system"),
    ([EXT4.format(disk) for disk in ("loop0", "dm-9", "sdb", "nvme3n1", "rbd0")], "pass ok"),
    (["EXT4-fs error (device md0): ext4_lookup:1855: inode #2: comm ls: deleted inode referenced"], "warn disk-error"),
    (["train[4711]: segfault at 0 ip 00007f sp 00007ffd error 4", "Out of memory: Killed process 4711 (a)"], "pass ok"),
    ([f"audit: name={DIMM}", f"overlayfs: failed to resolve 'a\n{'':15}[ 4000.000000] {DIMM}'"], "pass ok"),
]  # fmt: skip


@pytest.mark.parametrize(("messages", "expected"), LOGS)
def test_the_kernels_log(probe, messages, expected):
    assert ", ".join(verdict(probe(stamped(*messages)))) == expected


def test_a_fault_names_its_part(probe):
    findings = judged("system", {System: probe(stamped(DIMM, SECTOR.format("nvme2n1")))})
    assert [finding.message for finding in findings] == [
        "nvme2n1, which holds /raid, has a bad sector",
        "uncorrectable error in CPU_SrcID#0_MC#0_Chan#1_DIMM#0",
    ]


def test_an_error_in_the_first_minutes_may_be_the_last_boots(probe):
    assert verdict(probe(stamped(DIMM, "[Hardware Error]: System Fatal error.", at=9))) == ["warn last-boot"]


def test_the_node_sends_one_line_of_a_flood(probe, tmp_path):
    pages = (f"Memory failure: {page:#x}: recovery action for free buddy page: Recovered" for page in range(1, 5000))
    assert verdict(probe(stamped(DIMM, *pages))) == BAD_MEMORY
    assert shell.run(PROBES[System].command, tmp_path).stdout.count("Memory failure") == 1


def test_a_login_that_cannot_read_the_log_says_so_and_judges_the_rest(probe):
    denied = "echo 'dmesg: read kernel buffer failed: Operation not permitted' >&2; exit 1"
    fact = probe(threads=[(901, 1, "Sl", "munged")], dmesg=denied, systemctl="exit 0")
    assert verdict(fact, node("gpu01")) == ["warn partial", "fail slurmd-down fix"]
    assert verdict(fact, required=True) == ["unknown partial"]


def test_a_login_that_sees_only_its_own_processes_misses_no_daemon(probe):
    assert verdict(probe(ps="echo 77 77 70 1000 R ps", systemctl="exit 0"), node("gpu01")) == ["warn partial"]


SILENT = ("DOWN", "NOT_RESPONDING")
NO_SLURMD, NO_MUNGE = {"daemons": ["munged"]}, {"daemons": ["slurmd"]}


@pytest.mark.parametrize(
    ("text", "flags", "expected"),
    [
        (state("enabled slurmd", **NO_SLURMD), (), "fail slurmd-down fix"),
        (state(**NO_SLURMD), SILENT, "fail slurmd-down fix"),
        (state(**NO_SLURMD), (), "pass ok"),
        (state(**NO_SLURMD), {"NOT_RESPONDING"}, "pass ok"),
        (state(), SILENT, "pass ok"),
        (state("enabled slurmd", **NO_SLURMD), None, "pass ok"),
        (state("enabled slurmd", **NO_SLURMD), {"CLOUD", "POWERING_UP", *SILENT}, "pass ok"),
        (state("enabled slurmd", **NO_SLURMD), {"REBOOT_ISSUED"}, "pass ok"),
        (state("enabled munged", "auth munge", **NO_MUNGE), (), "fail munge-down fix"),
        (state("auth munge", **NO_MUNGE), SILENT, "fail munge-down fix"),
        (state("auth munge", **NO_MUNGE), (), "pass ok"),
        (state("enabled munged", "auth other", **NO_MUNGE), SILENT, "pass ok"),
        (state("enabled munged", **NO_MUNGE), (), "warn munge-down"),
        (state(**NO_MUNGE), SILENT, "pass ok"),
        (state("hung munged", "auth munge", **NO_MUNGE), (), "fail munge-down fix"),
        (state("hung munged", "auth other", **NO_MUNGE), (), "pass ok"),
        (state("hung munged", **NO_MUNGE), (), "warn munge-down"),
    ],
)
def test_daemons(text, flags, expected):
    in_slurm = None
    if flags is not None:
        in_slurm = Node("gpu01", "DOWN" if "DOWN" in flags else "IDLE", frozenset(flags) - {"DOWN"})
    assert verdict(read(System, text), in_slurm) == [expected]


def test_the_probe_takes_no_zombie_for_a_daemon_and_reads_slurmds_plugins(probe):
    daemons = probe(threads=[(os.getpid(), 1, "Ss", "slurmd"), (901, 1, "Z", "munged")], systemctl="exit 0").daemons
    assert (daemons.running, daemons.enabled, daemons.uses_munge) == ({"slurmd"}, {"munged"}, False)


@pytest.fixture
def start(tmp_path):
    parents = []

    def start(script, wanted):
        command, variables = [sys.executable, "-c", script], {"TMPDIR": str(tmp_path)}
        parents.append(subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, process_group=0))
        pid, deadline = int(parents[-1].stdout.readline()), time.monotonic() + 30
        while f"State:\t{wanted}" not in Path(f"/proc/{pid}/status").read_text():
            assert time.monotonic() < deadline
            time.sleep(0.01)
        return pid

    yield start
    for parent in parents:
        os.killpg(parent.pid, 9)
        parent.communicate()


def test_the_probe_tells_a_dying_thread_from_a_waiting_one_and_leaves_out_the_kernels(probe, start):
    waiting, killed = start(processes.WAITS, "D"), start(processes.IS_KILLED, "Z")
    threads = [(waiting, 70, "D", "python3"), (killed, 70, "Dl", "a b"), (os.getpid(), 2, "D", "kworker/0:1")]
    first, second = (probe(threads=[*threads, (2**22 + 1, 70, "D", "gone")]).blocked for _ in range(2))
    assert [(one.pid, one.name, one.is_dying) for one in first] == [(waiting, "python3", False), (killed, "a", True)]
    assert first == second


class Host:
    """gpu01 from sweep to sweep."""

    def __init__(self, fake):
        self.fake, self.lines = fake, []
        self.boot("b1", uptime=1000)
        fake.watch("system")
        fake.outputs["gpu01"][System] = lambda: state(*self.lines, uptime=self.uptime, boot=self.id)

    @property
    def uptime(self):
        return self.fake.now - self.booted

    def boot(self, id, uptime):
        self.id, self.booted, self.lines = id, self.fake.now - uptime, []

    def log(self, message):
        self.lines.append(stamped(message, at=self.uptime + 1).strip())

    def wait(self, switches=7, dying=0, place="folio_wait_bit_common"):
        self.lines = [f"blocked 4711 4712 1001 +{switches}+3 {dying} {place} train"]
        return self.fake.look()


@pytest.fixture
def host(probed):
    return Host(probed)


@pytest.mark.parametrize(
    ("wait", "expected"),
    [
        ({}, "warn stuck"),
        ({"dying": 1}, "fail unkillable fix"),
        ({"dying": 1, "place": "0"}, "fail unkillable fix"),
        ({"dying": 1, "place": "nvme_wait_freeze"}, "fail unkillable fix"),
        ({"dying": 1, "place": "os_acquire_rwlock_write"}, "fail unkillable reboot"),
        ({"dying": 1, "place": "rpc_wait_bit_killable"}, "warn stuck"),
        ({"dying": 1, "place": "cl_sync_io_wait"}, "warn stuck"),
    ],
)
def test_a_thread_is_stuck_once_it_has_not_run_for_ten_minutes(host, wait, expected):
    assert [host.wait(**wait) for _ in range(3)] == [CLEAN, CLEAN, [expected]]


def test_slow_io_is_never_stuck(host):
    assert [host.wait(switches=n, dying=1) for n in range(5)] == [CLEAN] * 5


def test_a_stuck_process_gets_a_sweep_to_die_and_its_hold_ends_with_it(host, probed):
    assert [host.wait() for _ in range(3)][-1] == host.wait(dying=1) == ["warn stuck"]
    assert host.wait(dying=1) == ["fail unkillable fix"]
    assert "train (pid 4711, uid 1001) cannot die" in probed.slurm.holds["gpu01"]
    host.lines = []
    assert ([probed.look() for _ in range(4)], probed.slurm.holds) == ([CLEAN] * 4, {})


def test_a_daemon_that_restarts_or_has_yet_to_start_drains_nothing(probed):
    probed.watch("system")
    down = state("enabled slurmd", **NO_SLURMD)
    assert probed.look({System: iter([down, state()]).__next__}) == ["warn passing"]
    probed.booted = probed.now
    assert (probed.look({System: down}), probed.slurm.holds) == (["unknown settling"], {})
    assert probed.look(after=600) == ["fail slurmd-down fix"]


def test_a_slurmd_that_systemd_does_not_run_is_missed_once_it_was_seen(probed):
    probed.watch("system")
    assert [probed.look({System: state(**NO_SLURMD)}), probed.look({System: state()})] == [CLEAN, CLEAN]
    assert [probed.look({System: state(**NO_SLURMD)}), probed.look()] == [["fail slurmd-down fix"]] * 2


def test_a_users_process_does_not_pass_for_slurmd():
    rows = "70 70 1 1001 S slurmd\n80 80 1 0 Ss slurmd\n90 90 1 0 Sl slurmd-wlm\n91 91 1 0 S slurmdbd\n"
    shown = subprocess.check_output(["awk", _THREADS], input=rows, text=True)
    assert shown.splitlines() == ["running slurmd 0 80", "running slurmd 0 90"]


@pytest.mark.parametrize(
    ("uid", "munge", "systemctl", "is_running", "hangs"),
    [
        pytest.param(105, 0, 3, True, False, id="healthy"),
        pytest.param(105, 124, 0, False, True, id="hung"),
        pytest.param(1001, 6, 3, False, False, id="a user's process"),
        pytest.param(1001, 0, 3, True, False, id="a high uid"),
        pytest.param(105, 6, 3, True, False, id="another socket"),
        pytest.param(1001, 127, 0, True, False, id="a high uid and no client"),
    ],
)
def test_a_process_named_munged(probe, uid, munge, systemctl, is_running, hangs):
    ps = f"echo 1 1 0 0 Ss systemd; echo 90 90 1 {uid} Sl munged"
    daemons = probe(ps=ps, munge=f"exit {munge}", systemctl=f"exit {systemctl}").daemons
    assert ("munged" in daemons.running, daemons.munge_hangs) == (is_running, hangs)


def test_a_logged_fault_outlasts_its_line_and_ends_with_a_repair(host, probed):
    host.log(DIMM)
    assert probed.look() == BAD_MEMORY
    line, host.lines = host.lines, []
    assert probed.look() == BAD_MEMORY
    host.lines = line
    assert not probed.resume()
    assert probed.resume(force=True)
    assert [probed.look(), probed.look(), probed.slurm.holds] == [CLEAN, CLEAN, {}]
    host.log(DIMM)
    assert probed.look() == BAD_MEMORY


def test_a_logged_fault_ends_with_a_boot(host, probed):
    host.log(DIMM)
    assert probed.look() == BAD_MEMORY
    probed.now += 10
    probed.slurm.boot("gpu01")
    host.boot("b2", uptime=0)
    assert probed.look(after=900) == CLEAN


def test_a_fault_from_long_before_the_first_sweep_warns_for_a_day(host, probed):
    host.log(DIMM)
    assert [probed.look(after=3 * DAY), probed.look(), probed.look(after=DAY)] == [["warn old"], ["warn old"], CLEAN]


def test_a_disk_is_judged_as_it_was_when_its_error_was_first_read(host, probed):
    host.log(XFS.format("dm-3"))
    assert probed.look() == ["warn file-system"]
    host.lines += ["block sda  disk sata ", "block dm-3 sda lvm  /scratch"]
    assert probed.look() == ["warn file-system"]
    host.log(XFS.format("dm-3"))
    assert probed.look() == ["fail file-system reboot"]
    host.lines = host.lines[-1:]
    assert probed.look() == ["fail file-system reboot"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (stamped(DIMM), BAD_MEMORY),
        (f"[ 4000.000000][ T9955] {DIMM}", BAD_MEMORY),
        (f"[Sat Jan  7 14:25:56 2023] {DIMM}", BAD_MEMORY),
        (f"Jan  7 14:25:56 gpu01 kernel: [ 4000.000000] {DIMM}", BAD_MEMORY),
        (f"4,977,4000000000,-;{DIMM}", BAD_MEMORY),
        (f"gpu01: {stamped(DIMM)}", BAD_MEMORY),
        (stamped(DIMM) + stamped("Linux version 6.8.0", at=0), CLEAN),
        (stamped(SECTOR.format("nvme0n1")), ["fail disk-error replace"]),
        (stamped(SECTOR.format("sdb")), ["warn disk-error"]),
        (stamped(EXT4.format("loop0")), CLEAN),
        (stamped(DIMM.replace("UE", "CE")), []),
    ],
)
def test_inspect_reads_saved_logs(tmp_path, text, expected):
    (tmp_path / "log").write_text(text)
    [result] = inspect([str(tmp_path / "log")], Settings()).nodes
    assert brief([finding for finding in result.findings if finding.check == "system"]) == expected
