"""Reads what `policy/due.py` needs to choose the nodes of a `--due` call, and records the choice."""

from collections.abc import Sequence

from smedic.control.transaction import Transaction
from smedic.policy.due import Due, DueTest, choose, spoken_for
from smedic.slurm.nodes import Node
from smedic.util.errors import SmedicError


def due_nodes(nodes: Sequence[Node], test: DueTest, due: Due, transaction: Transaction) -> list[Node]:
    """The nodes to test now. Their attempt is recorded here, so that one whose test never starts keeps no other out."""
    if not transaction.has_state:
        raise SmedicError(f"--due needs the history: {transaction.troubles[0]}")
    cluster, background, slurm = transaction.cluster, transaction.background, transaction.slurm
    if not choose(nodes, test, due, cluster, background, (), transaction.clock.now()):  # The queue can be long.
        return []
    taken = spoken_for(slurm.queue(), slurm.reservations(), cluster.at, cluster.at + test.seconds)
    with Transaction.open(transaction.context) as writing:
        # Another call may have taken some meanwhile.
        chosen = choose(nodes, test, due, cluster, writing.background, taken, writing.clock.now())
        for node in chosen:
            writing.tested(node.name, test.kind, has_result=False)
    if not writing.is_reliable:
        raise SmedicError(f"--due needs the history: {writing.troubles[0]}")
    return chosen
