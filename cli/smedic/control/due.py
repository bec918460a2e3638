"""Reads what `policy/due.py` needs to choose the nodes of a `--due` call."""

from collections.abc import Sequence

from smedic.control.transaction import Transaction
from smedic.policy.due import Due, DueTest, choose, spoken_for
from smedic.slurm.nodes import Node
from smedic.util.errors import SmedicError


def due_nodes(nodes: Sequence[Node], test: DueTest, due: Due, transaction: Transaction) -> list[Node]:
    """The nodes to test now. The queue can be long, so it is read only if there are any."""
    if not transaction.has_state:
        raise SmedicError(f"--due needs the history: {transaction.troubles[0]}")
    cluster, background, slurm = transaction.cluster, transaction.background, transaction.slurm
    if not choose(nodes, test, due, cluster, background, ()):
        return []
    taken = spoken_for(slurm.queue(), slurm.reservations(), cluster.at, cluster.at + test.seconds)
    return choose(nodes, test, due, cluster, background, taken)
