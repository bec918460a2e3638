"""NCCL's RAS: the commands and the two forms of the report, as in NCCL's src/ras/client_support.cc."""

import json
import time
from collections.abc import Iterator
from typing import TypedDict

PORT, HASH = 28028, "cf264af53edbe986"


class Rank(TypedDict):
    host: str
    pid: int
    gpu: int
    stopped: bool


def replies(commands: Iterator[str], ranks: list[Rank], operations: int) -> Iterator[str]:
    """The server closes the connection after the report."""
    is_json = False
    for command in (command.strip().lower() for command in commands):
        if command in ("status", "verbose status"):
            yield as_json(ranks, operations) if is_json else as_text(ranks)
            return
        is_json |= command == "set format json"
        is_known = command == "set format json" or command.startswith("timeout ")
        yield "OK\n" if is_known else f"ERROR: Unknown command {command}\n"


def as_json(ranks: list[Rank], operations: int) -> str:
    present, missing = [], []
    state = {"init_state": 0, "async_error": 0, "finalize_called": False, "destroy_flag": False, "abort_flag": False}
    counts = {"Broadcast": 2, "Reduce": 0, "AllGather": 0, "ReduceScatter": 0, "AllReduce": operations}
    for number, rank in enumerate(ranks):
        devices = dict.fromkeys(("cuda_dev", "nvml_dev"), rank["gpu"])
        keys = {"rank": number, "host": rank["host"], "pid": rank["pid"], **devices}
        if rank["stopped"]:
            missing.append(keys | {"status": {"unresponsive": True, "considered_dead": False}})
        else:
            present.append(keys | {"status": state, "collective_counts": counts})
    communicator = {
        "hash": f"0x{HASH}",
        "secondary_hash": "0xb7e7187447156001:0xb8242ed28a71381e",
        "size": len(ranks),
        "ranks_count": len(present),
        "missing_ranks_count": len(missing),
        "ranks": present,
        "missing_ranks": missing,
    }
    report = {
        "nccl_version": "2.29.1",
        "cuda_runtime_version": 13000,
        "cuda_driver_version": 13000,
        "timestamp": time.strftime("%Y-%m-%d %H:%M:%S"),
        "communicators_count": 1,
        "communicators": [communicator],
        "ras": {"collection_time_sec": 0.0, "timeouts_count": len(missing)},
    }
    return f"{json.dumps(report, indent=2)}\n"


def as_text(ranks: list[Rank]) -> str:
    """Without the job's summary. It shows no count of operations while all ranks agree."""
    stopped = {number: rank for number, rank in enumerate(ranks) if rank["stopped"]}
    nodes, size, many = len({rank["host"] for rank in ranks}), len(ranks), len(stopped) > 1
    lines = [
        "Communicators... (0.00s)\n=============\n",
        "Group     Comms     Nodes     Ranks     Ranks     Ranks    Status  Errors",
        "    #  in group  per comm  per node  per comm  in group",
        f"    0 {1:9} {nodes:9} {size // nodes:9} {size:9} {size:9}   RUNNING  {'INCOMPLETE' if stopped else 'OK':>6}",
        "\nErrors\n======\n",
    ]
    if stopped:
        lines += [
            f"INCOMPLETE\n  Missing communicator data from {len(stopped)} job process{'es' * many}",
            *(f"  Process {one['pid']} on node {one['host']} managing GPU {one['gpu']}" for one in stopped.values()),
            f"\n#0-0 ({HASH}) INCOMPLETE\n  Missing communicator data from {len(stopped)} rank{'s' * many}",
            f"  The missing rank{'s' * many}: {','.join(map(str, stopped))}\n",
        ]
    return "\n".join([*lines, "Warnings\n========\n\n"])
