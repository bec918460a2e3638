"""The bus bandwidth that a collective reaches on given GPUs, in GB/s, at the largest sizes."""

import os

from mocks.network.fabric import Node, path_share

Group = list[tuple[Node, list[int]]]
"""Each node, with the GPUs that take part."""

RAIL, ONE_RAIL, SENDRECV_RAIL, SOCKETS, PCIE = 49, 38.5, 43, 3, 20


def bus_factor(tool: str, ranks: int) -> float:
    """The bus bandwidth over the algorithm's."""
    return {"all_reduce_perf": 2 * (ranks - 1) / ranks, "alltoall_perf": (ranks - 1) / ranks, "sendrecv_perf": 1}[tool]


def uses_multicast(tool: str, node: Node, gpus: list[int]) -> bool:
    return tool == "all_reduce_perf" and node.has_nvlink and len(gpus) > 2 and os.environ.get("NCCL_NVLS_ENABLE") != "0"


def bandwidth(tool: str, group: Group) -> float:
    inside = min(_inside(tool, node, gpus) for node, gpus in group)
    if len(group) == 1:
        return inside
    nodes, each = len(group), len(group[0][1])
    # In sendrecv's ring, only a node's first and last GPUs talk to another node.
    used = [(node, [gpus[0], gpus[-1]] if tool == "sendrecv_perf" else gpus) for node, gpus in group]
    share = min(_rail(node, gpu) for node, gpus in used for gpu in gpus) * path_share([node.name for node, _ in group])
    rail = share * (RAIL if each > 1 else ONE_RAIL)
    if tool == "sendrecv_perf":
        return min(inside, share * SENDRECV_RAIL)
    if tool == "alltoall_perf":
        return min(inside, rail * nodes / (nodes - 1) * bus_factor(tool, nodes * each))
    return min(0.977 * inside, rail * (2 * each - 1 if nodes == 2 else 0.82 * each))


def _inside(tool: str, node: Node, gpus: list[int]) -> float:
    if len(gpus) == 1:
        return 1400
    if not node.has_nvlink:
        return PCIE * min(node.pcie[gpu] * node.nvlink[gpu] for gpu in gpus)
    return (482 if uses_multicast(tool, node, gpus) else 368) * min(node.nvlink[gpu] for gpu in gpus)


def _rail(node: Node, gpu: int) -> float:
    """A GPU whose adapter is gone shares another's. With none, NCCL falls back on sockets and says nothing."""
    usable = {name: share for name, share in node.adapters.items() if share and _is_chosen(name)}
    if not usable:
        return SOCKETS / RAIL / len(node.buses)
    return min(usable.get(f"mlx5_{gpu}") or max(usable.values()) / 2, node.pcie[gpu])


def _is_chosen(adapter: str) -> bool:
    listed = os.environ.get("NCCL_IB_HCA", "")
    names = [entry.partition(":")[0] for entry in listed.lstrip("^=").split(",")]
    is_listed = adapter in names if "=" in listed[:2] else adapter.startswith(tuple(names))
    return is_listed != listed.startswith("^")
