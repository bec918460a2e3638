"""What `smedic doctor` tries of the network tests. It starts no job and touches no GPU."""

import shlex
from collections.abc import Iterator

from smedic.model.probes import Output, Probe
from smedic.nettest import tools
from smedic.parsers.nccl_tests import launch_failure
from smedic.remote.script import ScriptOutput
from smedic.report.doctor import Diagnosis, broken, fine, risky
from smedic.settings.nettest import NettestSettings
from smedic.slurm.client import Slurm, SlurmError
from smedic.slurm.config import Config
from smedic.util.words import one_line

TOPIC = "nettest"

# With --help, nccl-tests load their libraries and end before they call MPI or CUDA.
_START = """
PATH={folder}$PATH
for name in {names}; do
    ! command -v "$name" >/dev/null || {env} "$name" --help 2>&1 >/dev/null
done
true
"""


class NettestSetup:
    """Network tests are optional, so nothing warns until the settings or a node show that the site has them."""

    def __init__(self, settings: NettestSettings) -> None:
        self.settings, self.was_found = settings, False
        self.search = tools.search_probe(settings)
        folder = shlex.quote(f"{settings.dir}:") if settings.dir else ""
        env = shlex.join(tools.environment(settings))
        self.start = Probe(
            "start of nccl-tests", _START.format(folder=folder, names=" ".join(tools.NCCL_NAMES), env=env)
        )

    @property
    def probes(self) -> list[Probe]:
        """For each node with GPUs. Only a job could look into a container."""
        return [] if self.settings.image else [self.search, self.start]

    def diagnose_node(self, answer: ScriptOutput) -> Iterator[Diagnosis]:
        if self.search not in answer.deadlines or not isinstance(output := answer.output(self.search), Output):
            return
        found = tools.tools_in(output.stdout)
        self.was_found |= bool(found.for_one_node)
        started = answer.output(self.start)
        if lack := tools.what_to_install(found, self.settings):
            if self.settings.is_set:
                yield risky(TOPIC, "`smedic nettest` cannot run all its tests", lack)
            else:
                yield fine(TOPIC, f"`smedic nettest` is not set up: {lack}")
        elif isinstance(started, Output) and (why := launch_failure(started.text)):
            mend = "put the folders of the NCCL, CUDA and MPI libraries into LD_LIBRARY_PATH under nettest.env"
            yield risky(TOPIC, f"nccl-tests do not start: {one_line(why)}", mend)
        else:
            yield fine(TOPIC, f"found {', '.join(dict.fromkeys(program.name for program in found.programs))}")

    def diagnose_srun(self, slurm: Slurm, config: Config) -> Iterator[Diagnosis]:
        """Ask this after the nodes."""
        if not self.settings.is_set and not self.was_found:
            return
        try:
            yield self._mpi(slurm, config)
            if self.settings.image:
                yield self._pyxis(slurm)
        except SlurmError as error:
            yield broken(TOPIC, str(error), "network tests need a working srun on this host")

    def _mpi(self, slurm: Slurm, config: Config) -> Diagnosis:
        mpi = self.settings.mpi or config.text("MpiDefault") or "none"
        mend = "set nettest.mpi to the type that your MPI needs, usually pmix or pmi2; `srun --mpi=list` has the names"
        if not slurm.can_load_mpi(mpi):
            return broken(TOPIC, f"srun cannot load the MPI type {mpi}", mend)
        if mpi == "none" and not self.settings.mpi:
            return risky(TOPIC, "neither nettest.mpi nor MpiDefault is set, and most MPIs then start no pair", mend)
        return fine(TOPIC, f"srun loads the MPI type {mpi}")

    def _pyxis(self, slurm: Slurm) -> Diagnosis:
        if not slurm.has_pyxis():
            return broken(TOPIC, "srun has no --container-image", "install pyxis here too, or remove nettest.image")
        return fine(TOPIC, "srun has pyxis; only `smedic nettest` can look into the image")
