"""Nodes for a job with a total of GPUs and a total of tasks, where the best for its GPUs have too few CPUs."""

import math
from collections.abc import Mapping

from smedic.placement.choose import Offer, Pick, Want, choose, cost

_STEPS = 8


def with_tasks(room: Mapping[Offer, int], want: Want, tasks: int) -> Pick | None:
    """`room` has the tasks that each can take. Like Slurm's own search, this one can miss a way that exists."""
    by_name = {offer.node: offer for offer in room}
    by_tasks = choose([offer._replace(units=n) for offer, n in room.items()], Want(tasks, want.least, want.most)) or []
    picks = [[by_name[offer.node] for offer in by_tasks]]
    for share in {math.ceil(tasks / nodes) for nodes in range(max(want.least, 1), int(min(want.most, len(room))) + 1)}:
        enough = [offer for offer, n in room.items() if n >= share or offer.is_required]
        picks.append(choose(enough, Want(want.units, max(want.least, math.ceil(tasks / share)), want.most)) or [])
    picks += [_greedily(room, want, tasks, step / _STEPS) for step in range(_STEPS + 1)]
    return min((pick for pick in picks if _does(pick, room, want, tasks)), key=cost, default=None)


def _greedily(room: Mapping[Offer, int], want: Want, tasks: int, weight: float) -> Pick:
    def worth(offer: Offer) -> tuple[bool, float]:
        return offer.is_required, weight * offer.units / want.units + (1 - weight) * room[offer] / tasks

    pick, units, taken = list[Offer](), 0, 0
    for offer in sorted(room, key=worth, reverse=True):
        if offer.is_required or units < want.units or taken < tasks or len(pick) < want.least:
            pick.append(offer)
            units, taken = units + offer.units, taken + room[offer]
    return pick


def _does(pick: Pick, room: Mapping[Offer, int], want: Want, tasks: int) -> bool:
    has_enough = sum(offer.units for offer in pick) >= want.units and sum(room[offer] for offer in pick) >= tasks
    return has_enough and want.least <= len(pick) <= want.most
