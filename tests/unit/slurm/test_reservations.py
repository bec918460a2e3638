import pytest

from smedic.slurm.reservations import parse_maintenance


@pytest.mark.parametrize(
    ("nodes", "flags", "state", "reserved"),
    [
        ("gpu[01-02]", "MAINT,IGNORE_JOBS,SPEC_NODES", "ACTIVE", ["gpu01", "gpu02"]),
        ("gpu01", "MAINT", "INACTIVE", []),
        ("gpu01", "SPEC_NODES", "ACTIVE", []),
        ("gpu01", "", "ACTIVE", []),
        ("(null)", "MAINT", "ACTIVE", []),
    ],
)
def test_only_an_active_maintenance_reservation_counts(nodes, flags, state, reserved):
    text = (
        "ReservationName=firmware StartTime=2027-01-15T08:00:00 EndTime=2027-01-15T10:00:00 Duration=02:00:00\n"
        f"   Nodes={nodes} NodeCnt=2 CoreCnt=64 Features=(null) PartitionName=(null) Flags={flags}\n"
        "     NodeName=gpu01 CoreIDs=0-31\n"
        f"   Users=root Groups=(null) Accounts=(null) Licenses=(null) State={state} BurstBuffer=(null)\n\n"
    )
    assert parse_maintenance(text) == dict.fromkeys(reserved, "firmware")
