"""`AllowGroups` and `RootOnly`, with the users and groups that every Linux has."""

import grp
import pwd
from dataclasses import replace

import pytest

from schedules import Schedule, parse_request
from smedic.placement.access import access_of
from smedic.placement.place import place
from smedic.report.place import message

OWN_GROUP = grp.getgrgid(pwd.getpwnam("nobody").pw_gid).gr_name
FITS = "Fits now"


def ask(options, user="nobody", **keys):
    cluster = Schedule(SlurmUser="slurm(64030)").nodes("a1").nodes("b1", partition="lab").partition("lab", **keys)
    snapshot = cluster.snapshot()
    access = access_of(user, snapshot.partitions.values(), snapshot.config)
    return place(parse_request(options), replace(snapshot, access=access))


@pytest.mark.parametrize(
    ("user", "keys", "said"),
    [
        ("nobody", {"AllowGroups": "root"}, "Can never fit: partition lab is only for members of root, and user"),
        ("nobody", {"RootOnly": "YES"}, "Can never fit: partition lab takes only jobs that root submits."),
        ("nobody", {"AllowGroups": f"root,{OWN_GROUP}"}, FITS),
        ("nobody", {"AllowGroups": "ALL", "RootOnly": "NO"}, FITS),
        ("nobody", {"AllowGroups": "root,only-on-the-controller"}, "Has room now"),
        ("root", {"AllowGroups": OWN_GROUP, "RootOnly": "YES"}, FITS),
        ("slurm", {"AllowGroups": "root", "RootOnly": "YES"}, FITS),
    ],
)
def test_a_job_fits_only_where_its_user_may_submit(user, keys, said):
    assert message(ask("-p lab --gpus=1", user, **keys)).startswith(said)


def test_a_closed_partition_is_in_no_answer_and_no_alternative():
    assert ask("-p lab,gpu --gpus=1", RootOnly="YES").options["partition"] == "gpu"
    assert [one.text for one in ask("-p lab --gpus=1", RootOnly="YES").variants] == ["partition gpu"]
