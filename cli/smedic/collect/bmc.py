"""Reading the BMCs for the `bmc` check, and the nodes' own identities to hold against theirs."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from smedic.model.probes import PROBES
from smedic.parsers.bmc import BmcReading, Part, Severity
from smedic.parsers.identity import Identity
from smedic.policy.identity import KnownIdentities
from smedic.policy.switching import BmcFacts
from smedic.remote.bmc import Bmc, BmcError, PowerState
from smedic.remote.bmc.client import Bmcs
from smedic.remote.client import Remote
from smedic.remote.script import ScriptOutput
from smedic.remote.transport import Host, Problem


def identity_in(answer: ScriptOutput | Problem) -> Identity | None:
    probe = PROBES[Identity]
    if isinstance(answer, Problem) or probe not in answer.deadlines:
        return None
    found = probe.read(answer.output(probe))
    return found if isinstance(found, Identity) and found else None


def ask_identities(hosts: Sequence[Host], remote: Remote) -> dict[str, Identity]:
    """Those of the hosts that answer, and can tell."""
    settings = remote.settings
    if settings.transport == "local":  # It would give this machine's identity for every host.
        return {}
    wanted = {host: {PROBES[Identity]: settings.probe_timeout} for host in hosts}
    answers = remote.gather(wanted, sudo=settings.ssh.sudo)
    return {name: identity for name, answer in answers.items() if (identity := identity_in(answer))}


def read_facts(bmc: Bmc, *, with_leaks: bool = True) -> BmcFacts:
    """What has to be known before the power is switched."""
    facts = BmcFacts(is_off=bmc.power() is PowerState.OFF, identity=bmc.identity())
    try:
        sensors = bmc.sensors() if with_leaks else ()
    except BmcError:
        return replace(facts, leaks=None)
    wet = (one.name for one in sensors if one.part is Part.LEAK and one.severity is not Severity.OK)
    return replace(facts, leaks=tuple(wet))


def read_bmcs(names: Iterable[str], bmcs: Bmcs, identities: KnownIdentities) -> dict[str, BmcReading | BmcError]:
    """The sensors and the log of each BMC, unless it is another node's."""

    def read(name: str, bmc: Bmc) -> BmcReading:
        is_off = bmc.power() is PowerState.OFF
        if why := identities.why_another_nodes(name, bmc.identity()):
            raise BmcError(why)
        sensors, events, trouble = None, None, None
        try:
            sensors = bmc.sensors()
        except BmcError as error:
            trouble = str(error)
        try:
            events = bmc.events()
        except BmcError as error:
            trouble = trouble or str(error)
        if not (sensors or trouble or is_off):
            trouble = "the BMC shows no sensor"
        return BmcReading(sensors or None, events, is_off, trouble)

    return bmcs.ask(names, read)
