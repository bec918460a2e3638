from itertools import zip_longest

import pytest

from mocks import dcgmi, nvidia_smi
from mocks.faults import FAULTS
from mocks.hardware import Host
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
    smi = interleaved(n1=printed(nvidia_smi, "-q -x", "ecc-dbe"))
    expected = {"pass:dcgm/ok", "pass:gpu/ok", "pass:thermal/ok", "pass:pcie/ok", "fail:ecc/uncorrectable"}
    assert set(judge(interleaved(n1=HEALTHY), smi)["n1"].split()) == expected
    assert set(judge(interleaved(n1=HEALTHY) + smi)["n1"].split()) == expected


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


def test_one_hosts_output_cannot_speak_for_another(judge):
    assert judge(interleaved(n1=HEALTHY) + "n2: x\u2028n1: No devices were found\n")["n1"] == "pass:dcgm/ok"


def test_a_missing_file_is_an_error(tmp_path):
    with pytest.raises(SmedicError, match="No such file"):
        inspect([str(tmp_path / "gone")], Settings())
