"""What `smedic doctor` asks of the nodes: a login, root, and the tools of their checks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from smedic.basics.nodesets import fold
from smedic.basics.words import count
from smedic.catalogue.selection import Selection
from smedic.core.findings import TOOL_MISSING
from smedic.core.probes import Output, Probe, Unavailable
from smedic.fanout.choose import transport_for
from smedic.fanout.collect import collect
from smedic.fanout.script import Answer
from smedic.fanout.transport import Host, Problem
from smedic.report.diagnosis import Diagnosis, broken, fine, risky
from smedic.settings.schema import Settings
from smedic.slurm.cluster import Cluster

WHO = Probe("id", "id -u")
MENDS = {
    "host-key": "add the right key to known_hosts, after checking it",
    "login": "put your public key on the node, or set ssh.user",
    "no-result": "give the login a shell, and sudo without a password if ssh.sudo is true",
}


def diagnose_nodes(hosts: Sequence[Host], cluster: Cluster, settings: Settings) -> Iterator[Diagnosis]:
    selection, stand_ins = Selection(settings), dict[Probe, Probe]()
    wanted: dict[Host, dict[Probe, float]] = {}
    needs: dict[str, list[tuple[str, Probe, bool]]] = defaultdict(list)
    for host in hosts:
        node = cluster.nodes.get(host.name)
        if node and node.is_off:
            continue
        for check, values in selection.for_node(host.name, node.partitions if node else ()):
            for probe in check.probes.values():
                if probe.tools and (not probe.needs_gpu or not node or node.gpus):
                    # It looks for the tools, and runs none of them.
                    stand_in = stand_ins.setdefault(probe, Probe(f"has {probe.name}", ":", tools=probe.tools))
                    needs[host.name].append((check.name, stand_in, bool(node) and (probe.required or values.required)))
        wanted[host] = dict.fromkeys([WHO, *(probe for _, probe, _ in needs[host.name])], settings.probe_timeout)

    found: dict[Diagnosis, list[str]] = defaultdict(list)

    def done(name: str, answer: Answer | Problem) -> None:
        for diagnosis in _diagnoses(answer, needs[name]):
            found[diagnosis].append(name)

    collect(transport_for(settings), wanted, done, sudo=settings.ssh.sudo)
    for one, names in sorted(found.items(), key=lambda item: item[0].topic):
        where = fold(names) if one.mend else count(len(names), "node")
        yield Diagnosis(
            one.topic, one.status, f"{where}: {one.message}", one.mend and one.mend.replace("NODE", min(names))
        )


def _diagnoses(answer: Answer | Problem, needs: list[tuple[str, Probe, bool]]) -> Iterator[Diagnosis]:
    if isinstance(answer, Problem):
        yield broken("logins", str(answer), MENDS.get(answer.code, "ssh -v NODE true shows more"))
        return
    if not isinstance(who := answer.output(WHO), Output):
        yield broken("logins", f"the probes do not run: {who.message}", "the node needs sh and coreutils")
        return
    if who.stdout.strip() == "0":
        yield fine("logins", "the probes run as root")
    else:
        mend = "let the login run sh through sudo without a password, or set ssh.user"
        yield risky("logins", "the probes do not run as root, and some tools then show less", mend)

    lacking: dict[Probe, dict[str, bool]] = defaultdict(dict)
    for check, probe, required in needs:
        if isinstance(output := answer.output(probe), Unavailable) and output.code == TOOL_MISSING:
            lacking[probe][check] = required
    for probe, checks in lacking.items():
        message = f"no {' or '.join(probe.tools)}, which {', '.join(checks)} cannot do without"
        mend = "install it, or take the check out of default_checks for these nodes"
        yield (broken if any(checks.values()) else risky)("tools", message, mend)
    if not lacking:
        yield fine("tools", "all that their checks use are installed")
