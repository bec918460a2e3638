"""`scontrol show reservation`."""

from smedic.slurm.fields import hostlist, pairs, records


def parse_maintenance(text: str) -> dict[str, str]:
    """The nodes in an active maintenance reservation, each with its name."""
    reservations = map(pairs, records(text, "ReservationName"))
    return {
        node: fields.get("ReservationName", "")
        for fields in reservations
        if fields.get("State") == "ACTIVE" and "MAINT" in fields.get("Flags", "").split(",")
        for node in hostlist(fields.get("Nodes", ""))
    }
