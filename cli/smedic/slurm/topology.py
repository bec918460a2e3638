"""`scontrol show topology`."""

from smedic.slurm.fields import hostlist, pairs


def parse_switches(text: str) -> dict[str, str]:
    """Each node's leaf switch or block. A node on several, as in a rail design, counts for the first."""
    switches: dict[str, str] = {}
    for unit in map(pairs, text.splitlines()):
        if name := unit.get("SwitchName") if unit.get("Level") == "0" else unit.get("BlockName"):
            for node in hostlist(unit.get("Nodes", "")):
                switches.setdefault(node, name)
    return switches
