"""The order in which to take nodes out of service so that gangs suffer least."""

from collections import Counter
from collections.abc import Iterable

from smedic.nodesets import natural
from smedic.placement.scene import Scene
from smedic.slurm.nodes import Node


def gentlest_first(nodes: Iterable[Node], scene: Scene) -> list[Node]:
    """Those that are held already cost nothing, and those that a waiting job is planned on cost most.

    The others go as they free up, so none idles long, and the nodes of one gang go together. Idle ones go switch by
    switch, the one with the fewest first, which leaves the most room under one switch for longest.
    """
    leaves = scene.topology.leaves
    idle = Counter(
        leaves.get(n) for n, stock in scene.stock.items() if scene.is_unused(stock) and n not in scene.out_of_service
    )

    def harm(name: str) -> tuple[object, ...]:
        is_planned = any(booking.job for booking in scene.bookings.get(name, ()))
        last_job = jobs[-1].number if (jobs := scene.running.get(name)) else ""
        place = idle[leaves.get(name)], leaves.get(name, ""), natural(name)
        return name not in scene.out_of_service, is_planned, scene.idle_at(name), last_job, place

    return sorted(nodes, key=lambda node: harm(node.name) if node.name in scene.stock else ())
