from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import typer

from smedic.commands import options
from smedic.commands.base import App, Command
from smedic.context import Context
from smedic.placement import place as placing
from smedic.placement import sbatch
from smedic.placement.capacity import capacity as find_capacity
from smedic.placement.impact import impact as find_impact
from smedic.placement.place import Proposal
from smedic.placement.request import JobRequest
from smedic.placement.sbatch import OPTIONS, OptionValue, Script, load_script, request_from
from smedic.placement.snapshot import SchedulerSnapshot, read_health, require, require_nodes
from smedic.placement.why import why as explain
from smedic.remote.targets import split
from smedic.remote.targets.select import select_names
from smedic.report import capacity as capacity_report
from smedic.report import impact as impact_report
from smedic.report import place as place_report
from smedic.report import why as why_report
from smedic.report.screen import print_report

app = App()


class LikeSbatch(Command):
    """Takes a pasted sbatch command line. The options that the command does not declare are in `meta["sbatch"]`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if not ctx.resilient_parsing:  # A line that the shell completes may end in an option with no value.
            args, ctx.meta["sbatch"] = sbatch.split_arguments(args)
        return super().parse_args(ctx, args)


def _sbatch(*names: str, metavar: str = "N", variable: str | None = None) -> Any:
    """One of sbatch's own options, with the variable that sbatch takes it from."""
    return typer.Option(*names, metavar=metavar, envvar=variable, show_envvar=False, help="As for sbatch.")


@app.command(cls=LikeSbatch)
def place(
    command_line: typer.Context,
    script: Annotated[
        str | None, typer.Argument(metavar="SCRIPT", help="A batch script, or - for standard input.")
    ] = None,
    nodes: Annotated[str | None, _sbatch("-N", "--nodes", metavar="N[-MAX]")] = None,
    gpus_per_node: Annotated[str | None, _sbatch(metavar="[TYPE:]N", variable="SBATCH_GPUS_PER_NODE")] = None,
    gpus: Annotated[str | None, _sbatch("-G", "--gpus", metavar="[TYPE:]N", variable="SBATCH_GPUS")] = None,
    gpus_per_task: Annotated[str | None, _sbatch(metavar="[TYPE:]N", variable="SBATCH_GPUS_PER_TASK")] = None,
    gres: Annotated[str | None, _sbatch(metavar="LIST", variable="SBATCH_GRES")] = None,
    ntasks: Annotated[str | None, _sbatch("-n", "--ntasks")] = None,
    ntasks_per_node: Annotated[str | None, _sbatch()] = None,
    cpus_per_task: Annotated[str | None, _sbatch("-c", "--cpus-per-task")] = None,
    cpus_per_gpu: Annotated[str | None, _sbatch(variable="SBATCH_CPUS_PER_GPU")] = None,
    mincpus: Annotated[str | None, _sbatch()] = None,
    mem: Annotated[str | None, _sbatch(metavar="SIZE", variable="SBATCH_MEM_PER_NODE")] = None,
    mem_per_cpu: Annotated[str | None, _sbatch(metavar="SIZE", variable="SBATCH_MEM_PER_CPU")] = None,
    mem_per_gpu: Annotated[str | None, _sbatch(metavar="SIZE", variable="SBATCH_MEM_PER_GPU")] = None,
    exclusive: Annotated[bool, typer.Option("--exclusive", help="As for sbatch.")] = False,
    partition: Annotated[str | None, _sbatch("-p", "--partition", metavar="NAMES", variable="SBATCH_PARTITION")] = None,
    time: Annotated[str | None, _sbatch("-t", "--time", metavar="TIME", variable="SBATCH_TIMELIMIT")] = None,
    constraint: Annotated[
        str | None, _sbatch("-C", "--constraint", metavar="LIST", variable="SBATCH_CONSTRAINT")
    ] = None,
    reservation: Annotated[str | None, _sbatch(metavar="NAME", variable="SBATCH_RESERVATION")] = None,
    account: Annotated[str | None, _sbatch("-A", "--account", metavar="NAME", variable="SBATCH_ACCOUNT")] = None,
    qos: Annotated[str | None, _sbatch("-q", "--qos", metavar="NAME", variable="SBATCH_QOS")] = None,
    nodelist: Annotated[str | None, _sbatch("-w", "--nodelist", metavar="LIST")] = None,
    exclude: Annotated[str | None, _sbatch("-x", "--exclude", metavar="LIST")] = None,
    spares: Annotated[int, typer.Option(min=0, max=10_000, metavar="N", help="Allocate N spare nodes too.")] = 0,
    gpu_memory: Annotated[
        str | None,
        typer.Option("--min-gpu-memory", metavar="SIZE", help="The memory that each GPU needs, such as 80G."),
    ] = None,
    pin: Annotated[bool, typer.Option("--pin", help="Name the nodes, so that the job runs only there.")] = False,
    config: options.Config = None,
    json: options.Json = False,
) -> None:
    """Find the best free nodes for a job, and its sbatch options.

    sbatch's other options, such as -J and -o, are copied into the answer unchanged.

    Exit codes: 0 it fits now, 1 it fits later, 2 it never fits.
    """
    context = options.context_for_anyone(config)

    def read_snapshot(request: JobRequest) -> SchedulerSnapshot:
        return _snapshot(context, with_gpu_memory=bool(request.gpu_memory), user=request.user)

    proposal, missing = propose(command_line, context.user, read_snapshot)
    print_report(json, place_report.as_json, place_report.lines, proposal, missing)
    raise typer.Exit(proposal.exit_code)


def propose(
    command_line: typer.Context, user: str, read_snapshot: Callable[[JobRequest], SchedulerSnapshot]
) -> tuple[Proposal, list[str]]:
    """The answer to a command line of `place`, and what that answer does not take into account."""
    given, others = command_line.params, command_line.meta["sbatch"]
    script = Script() if given["script"] is None else load_script(given["script"])
    request = request_from(script.options, *_given(command_line))
    request = replace(request, user=user, gpu_memory=sbatch.parse_gpu_memory(given["gpu_memory"]))
    snapshot = read_snapshot(request)
    proposal = replace(placing.place(request, snapshot, spares=given["spares"], pin=given["pin"]), copied=others)
    remarks = [*script.remarks, *sbatch.unmodelled_remarks(others), *filter(None, [proposal.unknown])]
    return proposal, [*remarks, *snapshot.missing]


def _given(command_line: typer.Context) -> tuple[dict[str, OptionValue], dict[str, OptionValue]]:
    """sbatch's options from its variables, and those on the command line, which win."""
    inherited, typed = {}, {}
    for parameter in command_line.command.params:
        key = parameter.name or ""
        if (name := key.replace("_", "-")) in OPTIONS and (value := command_line.params[key]) not in (None, False):
            if (source := command_line.get_parameter_source(key)) and source.name == "ENVIRONMENT":
                inherited[name] = OptionValue(str(value), f"${parameter.envvar}: ")
            else:
                typed[name] = OptionValue(str(value))
    return inherited, typed


def why(job: options.JobId, context: options.UsersContext, json: options.Json = False) -> None:
    """Say why a job is pending, and what would start it."""
    snapshot = SchedulerSnapshot.read(context.slurm)
    found = explain(job, snapshot, context.slurm)
    print_report(json, partial(why_report.as_json, job_id=job), why_report.lines, found, snapshot)


def capacity(
    partition: options.Partition = None,
    time: Annotated[
        str, typer.Option("-t", "--time", metavar="TIME", help="For a job with this time limit.")
    ] = "1:00:00",
    config: options.Config = None,
    json: options.Json = False,
) -> None:
    """Show the free GPUs, those that no job can use, and the largest job that fits."""
    limit = request_from({"time": OptionValue(time)}).time or 0
    named = split(partition or ())
    snapshot = _snapshot(options.context_for_anyone(config))
    require("partition", named, snapshot.partitions)
    found = find_capacity(snapshot, list(dict.fromkeys(named or snapshot.partitions)), limit)
    print_report(json, capacity_report.as_json, capacity_report.lines, found)


def impact(targets: options.Nodes, context: options.UsersContext, json: options.Json = False) -> None:
    """Show what draining these nodes would cost running and pending jobs."""
    names = select_names(targets, context)
    snapshot = _snapshot(context)
    require_nodes(names, snapshot)
    found = find_impact(names, snapshot)
    print_report(json, impact_report.as_json, impact_report.lines, found)


def _snapshot(context: Context, *, with_gpu_memory: bool = False, user: str | None = None) -> SchedulerSnapshot:
    health = partial(read_health, context.clock.now(), with_gpu_memory=with_gpu_memory)
    return SchedulerSnapshot.read(context.slurm, health, user)
