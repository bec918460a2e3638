"""ib_write_bw, built without CUDA. Its server and its client meet over TCP, as the real ones do."""

import getopt
import os
import socket
import sys
import time

from mocks.network.fabric import Node, noise, path_share, refuse, wait_while

SHORT = "w:y:p:d:i:m:s:n:t:u:S:x:c:q:I:o:M:r:Q:A:l:D:f:B:T:L:E:J:j:K:k:X:W:aFegzRvhbNVCHUOZP"
LONG = {"port=": "p", "ib-dev=": "d", "ib-port=": "i", "size=": "s", "iters=": "n", "duration=": "D", "qp=": "q"}
LONG |= {"gid-index=": "x", "CPU-freq": "F", "bidirectional": "b", "report_gbits": "report_gbits"}
LINE, HEALTHY = "-" * 87, 391
"""In Gb/s, on a port of 400."""
_NO_DEVICE = " Unable to find the Infiniband/RoCE device"
_NO_SOCKET = "Unable to open file descriptor for socket connection Unable to init the socket connection"


def run(arguments: list[str]) -> int:
    try:
        given, hosts = getopt.gnu_getopt(arguments, SHORT, list(LONG))
    except getopt.GetoptError as error:
        return _fail(f"ib_write_bw: unrecognized option '--{error.opt}'\n Parser function exited with Error")
    letters = {f"--{name.rstrip('=')}": letter for name, letter in LONG.items()}
    options = {letters.get(flag, flag[1]): value for flag, value in given}
    for letter in options.keys() - set(LONG.values()):
        refuse("ib_write_bw", f"-{letter}")
    node = Node.load(os.uname().nodename)
    if not node.adapters:
        return _fail(" Did not detect devices \n If device exists, check if driver is up", _NO_DEVICE)
    device = options.get("d", next(iter(node.adapters)))
    if device not in node.adapters:
        return _fail(f"IB device {device} not found", _NO_DEVICE)
    if not node.adapters[device]:
        return _fail(" Port number 1 state is Down\n Couldn't set the link layer\n Couldn't get context for the device")
    port = int(options.get("p", 18515))
    try:
        connection = socket.create_connection((hosts[0], port)) if hosts else _accept(port)
    except OSError:
        first = f"Couldn't connect to {hosts[0]}:{port}" if hosts else f"Couldn't listen to port {port}"
        return _fail(first, _NO_SOCKET)
    with connection:
        connection.sendall(f"{node.name} {device}\n".encode())
        peer, its_device = connection.makefile().readline().split()
    return _measure({node.name: device, peer: its_device}, device, options, is_client=bool(hosts))


def _accept(port: int) -> socket.socket:
    print(f"\n{'*' * 36}\n* Waiting for client to connect... *\n{'*' * 36}")
    with socket.create_server(("", port)) as server:
        return server.accept()[0]


def _measure(ends: dict[str, str], device: str, options: dict[str, str], *, is_client: bool) -> int:
    names, both_ways = sorted(ends), "b" in options
    nodes = [Node.load(name) for name in names]
    unit, scale = ("Gb/sec", 1.0) if "report_gbits" in options else ("MiB/sec", 1e9 / 8 / 2**20)
    print(f"""{LINE}
                    RDMA_Write {"Bidirectional " if both_ways else ""}BW Test
 Dual-port       : OFF\t\tDevice         : {device}
 Number of qps   : {options.get("q", 1)}\t\tTransport type : IB
 Connection type : RC\t\tUsing SRQ      : OFF
 PCIe relax order: ON
 CQ Moderation   : 1
 Mtu             : 4096[B]
 Link type       : IB
 Max inline data : 0[B]
 rdma_cm QPs\t : OFF
 Data ex. method : Ethernet
{LINE}
 local address: LID 0xd06 QPN 0x095f PSN 0x3c9e82 RKey 0x080359 VAddr 0x007f9fc479c000
 remote address: LID 0xd07 QPN 0x095e PSN 0xbd024b RKey 0x080258 VAddr 0x007fe62504b000
{LINE}
 #bytes     #iterations    BW peak[{unit}]    BW average[{unit}]   MsgRate[Mpps]""")
    wait_while(names, "tests-last", "perftest-lasts")
    faults = {fault for node in nodes for fault in node.faults}
    if "net-hang" in faults:
        time.sleep(86400)
    if "net-errors" in faults and is_client:
        status = " Completion with error at client\n Failed status 12: wr_id 0 syndrom 0x81\nscnt=128, ccnt=0"
        return _fail(status, " Failed to complete run_iter_bw function successfully")
    if "net-errors" in faults:
        return _fail(
            "ethernet_read_keys: Couldn't read remote address", " Failed to exchange data between server and clients"
        )
    share = min(node.adapters[ends[node.name]] for node in nodes) * path_share(names)
    speed, size = HEALTHY * share * (2 if both_ways else 1) * noise(sorted(ends.items())), int(options.get("s", 65536))
    rate = speed * 1e9 / 8 / size
    iterations, peak = (int(rate * int(options["D"]) / 2), 0.0) if "D" in options else (options.get("n", 5000), speed)
    figures = f"{peak * scale:<7.2f}            {speed * scale:<7.2f}\t\t   {rate / 1e6:.6f}"
    print(f" {size:<7}    {iterations:<10}       {figures}\n{LINE}")
    return 0


def _fail(*lines: str) -> int:
    print(*lines, sep="\n", file=sys.stderr)
    return 1
