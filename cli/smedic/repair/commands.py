"""The one way to run a command on a node and follow it: `prepare`, then `follow` in each round until it has ended.

The node knows a command by its id and runs it once, however often it is told to start.
"""

from dataclasses import replace

from smedic.control import guards
from smedic.history.repairs import new_id
from smedic.model.cases import Work
from smedic.remote.detached import STOPPING, CommandState, DetachedCommand, JobGuard, Reply
from smedic.repair.step_context import Done, Failed, Send, StepContext
from smedic.util.processes import login


def prepare(ctx: StepContext, *, on_head: bool = False, sudo: bool | None = True) -> Send | Done | Failed:
    """Store a new id for the command, and the node's boot id. It fails if the node does not answer."""
    repair, reply = ctx.repair, ctx.answer
    if not isinstance(reply, Reply):
        return Send(DetachedCommand("look"), on_head, sudo)
    if reply.state is not CommandState.BOOT or not reply.detail:
        return Failed(reply.detail or "it shows no boot id", blind=True)
    repair.errand = f"{new_id()}.{login()}" if on_head else new_id()
    repair.boot, repair.prepared, repair.has_started, repair.silent_since = reply.detail, ctx.now, False, None
    return Done()


def start(ctx: StepContext, request: Send) -> Send:
    """The request with the stored ids. Asking again how the command goes is the same request."""
    return replace(request, command=replace(request.command, id=ctx.repair.errand, boot=ctx.repair.boot))


def follow(ctx: StepContext, request: Send) -> Send | Reply:
    """Returns the request for as long as the command may still end in time, and then the node's last reply."""
    repair, reply, command = ctx.repair, ctx.answer, request.command
    if not isinstance(reply, Reply):
        return start(ctx, request)
    repair.has_started |= reply.state is CommandState.RUNNING
    if reply.state is not CommandState.SILENT:
        repair.silent_since = None
    elif repair.silent_since is None:
        repair.silent_since = ctx.now
    if reply.state is CommandState.SILENT and command.guard is JobGuard.WATCHED:
        # The node ends such a command when nobody asks about it, so after that long there is nothing to wait for. Any
        # other command keeps its whole deadline, since an update may take the network down.
        is_over = ctx.now - (repair.silent_since or ctx.now) > 2 * command.abandon_after
    else:
        is_over = reply.is_final or ctx.is_past(command.timeout + STOPPING)
    return reply if is_over else start(ctx, request)


def keep_jobs_off(ctx: StepContext, request: Send, title: str) -> str | None:
    """Reserve the node for as long as the command may run. Returns what went wrong, and then it must not start."""
    command, now, owner = request.command, ctx.now, login() if request.on_head else None
    until = now + command.timeout + guards.MARGIN
    work = Work(title, now, until, command.id, command.boot, ctx.repair.driver, owner, request.sudo)
    return guards.place(ctx.transaction, ctx.repair.node, work)
