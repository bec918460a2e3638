"""What `smedic doctor` asks of the BMCs: a trusted certificate, a login, and proof that each is its node's."""

from collections.abc import Iterator, Sequence

from smedic.collect.bmc import ask_identities
from smedic.context import Context
from smedic.control.transaction import Transaction
from smedic.policy.identity import KnownIdentities
from smedic.remote.bmc import BmcError, LoginError, Untrusted
from smedic.remote.transport import Host
from smedic.report.doctor import Diagnosis, broken, fine, risky
from smedic.slurm.cluster import Cluster
from smedic.util.grouping import grouped
from smedic.util.nodesets import fold

MENDS = {
    Untrusted: "compare the fingerprints below with those that the BMCs show, and put them under bmc.fingerprints",
    LoginError: "see docs/bmc.md on passwords, and run this as the user who sweeps",
}


def diagnose_bmcs(hosts: Sequence[Host], cluster: Cluster, context: Context) -> Iterator[Diagnosis]:
    bmcs = context.bmcs
    names = [host.name for host in hosts if bmcs.has(host.name)]
    if not names:
        return
    awake = (host for host in hosts if not (host.name in cluster.nodes and cluster.nodes[host.name].is_off))
    fresh = ask_identities([host for host in awake if bmcs.has_sensors(host.name)], context.remote)
    identities = KnownIdentities(Transaction.read(context, cluster).state.records, fresh)
    answers = bmcs.ask(names, lambda _, bmc: (bmc.power(), bmc.identity()))

    def diagnosis(name: str) -> Diagnosis:
        if isinstance(answer := answers[name], BmcError):
            mends = (mend for kind, mend in MENDS.items() if isinstance(answer, kind))
            return broken("BMCs", str(answer), next(mends, "`smedic power status NODE --debug` shows each call"))
        state, identity = answer
        if not bmcs.has_sensors(name):
            if bmcs.settings.of(name).no_identity:
                return fine("BMCs", f"the site's command says that the power is {state}")
            mend = "if the commands cannot reach another machine than the one named, set bmc.no_identity: true"
            return risky("BMCs", "a site's command brings no identity, so smedic cuts no power with it", mend)
        if why := identities.why_another_nodes(name, identity):
            return broken("BMCs", why, "until then smedic does not switch its power")
        if why := identities.why_unproven(name, identity):
            return risky("BMCs", why, "the probes must run as root to read both; until then smedic cuts no power")
        return fine("BMCs", f"the BMC is the node's own, and says that the power is {state}")

    for one, alike in grouped((diagnosis(name), name) for name in names).items():
        mend = one.mend and one.mend.replace("NODE", alike[0])
        yield Diagnosis(one.topic, one.status, f"{fold(alike)}: {one.message}", mend)
    for name, fingerprint in bmcs.fingerprints(names).items():
        yield fine("fingerprint", f"{name}: {fingerprint}")
