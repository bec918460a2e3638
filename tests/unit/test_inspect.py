from itertools import zip_longest

import pytest

from mocks import dcgmi, nvidia_smi
from mocks.faults import FAULTS
from mocks.hardware import Host
from printed import kernel, links, smi, system
from smedic.errors import SmedicError
from smedic.saved import inspect
from smedic.settings.schema import Settings

RULE = "-" * 16
TIMESYNCD = (
    "Server: 192.0.2.1\nPoll interval: 32s (min: 32s; max 34min 8s)\nLeap: normal\nOffset: +91us\nPacket count: 4\n"
)


def printed(tool, arguments, fault=None):
    host = Host.healthy("gpu01", "pcie")
    if fault:
        FAULTS[fault](host, 1)
    return tool.run(host, arguments.split())[0]


HEALTHY, SICK = printed(dcgmi, "diag -r 1"), printed(dcgmi, "diag -r 1", "remap-failed")


def interleaved(**outputs):
    columns = ([f"{host}: {line}\n" for line in text.splitlines()] for host, text in outputs.items())
    return "".join(line for row in zip_longest(*columns, fillvalue="") for line in row)


@pytest.fixture
def judge(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def judge(*texts):
        names = [f"file{n}" for n in range(len(texts))]
        for name, text in zip(names, texts, strict=True):
            (tmp_path / name).write_bytes(text.encode())
        return {
            node.name: " ".join(f"{f.status}:{f.label}" for f in node.findings if f.status != "skip")
            for node in inspect(names, Settings()).nodes
        }

    return judge


SAVED = {
    "clean": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "prompts": lambda text: f"root@head:~# pdsh -g all dcgmi diag -r 1\n{text}root@head:~# ",
    "indented": lambda text: "".join(f"    {line}" for line in text.splitlines(keepends=True)),
    "coloured": lambda text: text.replace("n1:", "\x1b[94mn1:\x1b[0m").replace("Fail", "\x1b[31mFail\x1b[0m"),
    "from-a-ticket": lambda text: text.replace(" ", "\xa0"),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
@pytest.mark.parametrize(
    "text",
    [
        interleaved(n1=HEALTHY, n2=SICK, n3=HEALTHY),
        interleaved(**{"n[1,3]": HEALTHY, "n2": SICK}),
        f"{RULE}\nn[1,3]\n{RULE}\n{HEALTHY}{RULE}\nn2\n{RULE}\n{SICK}",
        f"{RULE[1:]}\nn[1,3] (2)\n{RULE[1:]}\n{HEALTHY}{RULE[1:]}\nn2\n{RULE[1:]}\n{SICK}",
    ],
    ids=["pdsh", "clush-L", "dshbak", "clush-b"],
)
def test_each_host_is_judged(judge, text, save):
    assert judge(save(text)) == {"n1": "pass:dcgm/ok", "n2": "fail:dcgm/faulty-memory", "n3": "pass:dcgm/ok"}


@pytest.mark.parametrize(
    "lines",
    [
        "pdsh@head: n2: ssh exited with exit code 255\n",
        "clush: n2: command timeout\n",
        "n2: bash: line 1: dcgmi: command not found\n",
        interleaved(n2=HEALTHY[:900]),
        interleaved(n2=HEALTHY) + "pdsh@head: n2: ssh exited with exit code 226\n",
        interleaved(n2=HEALTHY) + "pdsh@head: n2: command timeout\n",
    ],
)
def test_a_host_that_did_not_finish_is_unknown(judge, lines):
    verdicts = judge(interleaved(n1=HEALTHY) + lines)
    assert verdicts["n1"] == "pass:dcgm/ok"
    assert "unknown:" in verdicts["n2"]


def test_several_commands_and_files_add_up_for_a_host(judge):
    report = interleaved(n1=printed(nvidia_smi, "-q -x", "ecc-dbe"))
    expected = {"pass:dcgm/ok", "pass:gpu/ok", "pass:thermal/ok", "pass:pcie/ok", "fail:ecc/uncorrectable"}
    assert set(judge(interleaved(n1=HEALTHY), report)["n1"].split()) == expected
    assert set(judge(interleaved(n1=HEALTHY) + report)["n1"].split()) == expected


def test_output_without_a_prefix_is_not_lost_among_hosts(judge):
    assert judge(interleaved(n1=HEALTHY) + SICK) == {"n1": "pass:dcgm/ok", "file0": "fail:dcgm/faulty-memory"}


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        (TIMESYNCD, "pass:clock/ok"),
        ("Error: Cannot load plugins\n", "unknown:dcgm/cannot-run"),
        (f"sudo: unable to resolve host n1\n{HEALTHY}", "pass:dcgm/ok"),
        ("\n", "unknown:inspect/empty"),
        ("all is well\n", "unknown:inspect/unrecognised"),
    ],
)
def test_a_label_is_no_host(judge, text, verdict):
    assert judge(text) == {"file0": verdict}


OFF_THE_BUS = kernel.dmesg(kernel.CLEAN, kernel.xid(13), kernel.xid(79))
OUTPUTS = {
    "dmesg": (OFF_THE_BUS, "fail:xid/79"),
    "clean dmesg": (kernel.dmesg(kernel.CLEAN), "pass:xid/ok"),
    "three lines": (kernel.dmesg(kernel.lost_at_probe()), "fail:xid/lost"),
    "journalctl": (f"Mar 03 09:10:11 n kernel: {kernel.recovery('Node Reboot Required')} <--\n", "fail:xid/154"),
    "two boots": (f"{kernel.xid(79)}\n-- Boot 5eed --\n{kernel.xid(94)}\n", "warn:xid/94"),
    "nvlink -s": (links.nvlink(*[links.up(18)] * 7, links.up(17, 1)), "fail:nvlink/inactive"),
    "nvlink -e": (links.nvlink({0: "CRC Errors: 0"}), "pass:nvlink/ok"),
    "topo -m": (links.topo(["0-3"] * 8, lambda a, b: "NV18" if a and b else "SYS"), "warn:affinity/no-nvlink"),
    "ibstat": (links.ibstat(links.NDR, links.DOWN), "warn:ib/down"),
    "-q": (smi.text("GPU Recovery Action : Reset\nProcesses : None"), "fail:gpu/recovery-pending"),
    "infoROM": (f"{smi.table(2)}WARNING: infoROM is corrupted at gpu {smi.address(1)}\n", "fail:gpu/inforom-corrupt"),
    "nvsm": (system.nvsm(), "pass:nvsm/ok"),
    "toolkit": (system.toolkit(2), "pass:container/ok"),
    "toolkit error": ("nvidia-container-cli: detection error: timed out\n", "fail:container/toolkit-error"),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
@pytest.mark.parametrize(("text", "verdict"), OUTPUTS.values(), ids=OUTPUTS)
def test_each_kind_of_output_is_known_alone_and_among_hosts(judge, text, verdict, save):
    alone, among = judge(save(text)), judge(save(interleaved(n1=text, n2=HEALTHY)))
    assert (list(alone), alone["file0"].split()[0]) == (["file0"], verdict)
    assert among == {"n1": alone["file0"], "n2": "pass:dcgm/ok"}


def test_a_command_that_fails_after_dmesg_does_not_hide_an_xid(judge):
    assert judge(interleaved(n1=OFF_THE_BUS) + "pdsh@head: n1: ssh exited with exit code 1\n") == {"n1": "fail:xid/79"}


@pytest.mark.parametrize("prefixed", [str, lambda text: interleaved(n1=text)])
@pytest.mark.parametrize("text", [smi.table(2), system.listing("", ""), system.listing("7g.80gb")])
def test_an_overview_of_the_gpus_does_not_pass_and_says_what_to_run(tmp_path, text, prefixed):
    (tmp_path / "saved").write_text(prefixed(text))
    [[finding]] = (node.findings for node in inspect([str(tmp_path / "saved")], Settings()).nodes)
    assert (finding.status, finding.message.endswith("`nvidia-smi -q -x` does")) == ("unknown", True)


def test_one_hosts_output_cannot_speak_for_another(judge):
    assert judge(interleaved(n1=HEALTHY) + "n2: x\u2028n1: No devices were found\n")["n1"] == "pass:dcgm/ok"


def test_a_missing_file_is_an_error(tmp_path):
    with pytest.raises(SmedicError, match="No such file"):
        inspect([str(tmp_path / "gone")], Settings())
