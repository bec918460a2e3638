"""Runs smedic on the head node in forks of a process that has already imported it.

Imports take most of the CPU time of a short command. Each fork is a process of its own, which reads its settings, calls
Slurm and exits as any other smedic does. Requests and answers are lines of JSON on standard input and output.
They are numbered, since many can run at once. With `--copy`, the smedic on the path may be of any version.
"""

import atexit
import fcntl
import gc
import importlib
import json
import os
import pkgutil
import pwd
import select
import signal
import sys
from typing import NoReturn

import apprise
import pydantic

import smedic
from smedic.__main__ import main


def serve(*, is_copy: bool) -> None:
    del os.environ["PYTHONPATH"]
    gc.disable()
    _load_modules()
    if not is_copy:
        _load_data()
    # Otherwise each fork's garbage collector would touch, and so copy, every page.
    gc.freeze()
    gc.enable()
    turn = os.memfd_create("turn")
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    # Not through sys.stdin, where a smedic would find the requests that were read ahead.
    for line in os.fdopen(os.dup(0)):
        if os.fork() == 0:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            number, request = json.loads(line)
            outcome = _run(**request)
            fcntl.lockf(turn, fcntl.LOCK_EX)
            print(json.dumps([number, *outcome]), flush=True)
            os._exit(0)


def _load_modules() -> None:
    """Also what smedic leaves until it is needed: commands, validators and Apprise's plug-ins."""
    for module in pkgutil.walk_packages(smedic.__path__, "smedic."):
        importlib.import_module(module.name)
    models = [pydantic.BaseModel]
    for model in models:
        models += model.__subclasses__()
        if model.__module__.startswith("smedic."):
            model.model_rebuild(raise_errors=False)
    apprise.Apprise.instantiate("json://127.0.0.1")


def _load_data() -> None:
    """The playbooks and the readers of stored records, by names that other versions lack."""
    from smedic.history.database import adapter
    from smedic.history.repairs import Ledger
    from smedic.model.alerts import AlertState
    from smedic.model.cases import Case
    from smedic.model.records import Intent, Message, NodeRecord, Timestamps
    from smedic.policy.controls import Controls
    from smedic.repair.language.library import Library
    from smedic.settings.schema import Settings

    for kind in (AlertState, Case, Controls, Intent, Ledger, Message, NodeRecord, Timestamps):
        adapter(kind)
    Library.load(Settings())


def _run(arguments: list[str], user: str, prelude: str, timeout: float) -> tuple[int, str, str]:
    stdout, stderr = os.memfd_create("stdout"), os.memfd_create("stderr")
    child = os.fork()
    if child == 0:
        for number, file in enumerate([os.open(os.devnull, os.O_RDONLY), stdout, stderr]):
            os.dup2(file, number)
            os.close(file)
        os.setsid()
        _become_smedic(arguments, user, prelude)
    with os.fdopen(os.pidfd_open(child), "rb") as process:
        if not select.select([process], [], [], timeout)[0]:
            os.kill(child, signal.SIGKILL)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return code, _read(stdout), _read(stderr)


def _become_smedic(arguments: list[str], user: str, prelude: str) -> NoReturn:
    if user != "root":
        account = pwd.getpwnam(user)
        os.initgroups(user, account.pw_gid)
        os.setgid(account.pw_gid)
        os.setuid(account.pw_uid)
        os.chdir(account.pw_dir)
        os.environ |= {"HOME": account.pw_dir, "USER": user, "LOGNAME": user}
    sys.argv[1:] = arguments
    try:
        exec(prelude, {})
        main()
    except SystemExit as end:
        # Tearing down all those modules would cost as much as a short command.
        atexit.register(_exit_at_once, int(end.code or 0))
        raise
    sys.exit()


def _exit_at_once(code: int) -> None:
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)


def _read(descriptor: int) -> str:
    with os.fdopen(descriptor, errors="surrogateescape") as file:
        file.seek(0)
        return file.read()


if __name__ == "__main__":
    serve(is_copy="--copy" in sys.argv)
