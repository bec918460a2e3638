"""The entry point, where every error becomes one line and an exit code."""

import gc
import io
import os
import re
import sys

import typer

from smedic.commands import app
from smedic.util.errors import COULD_NOT_LOOK, PIPE_CLOSED, SmedicError
from smedic.util.words import one_line


def main() -> None:
    gc.set_threshold(200_000)  # Imports and parsers make many objects, and next to no garbage.
    sys.stderr = sys.stderr or io.StringIO()  # With none, print would write to stdout.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        code = app(prog_name="smedic", standalone_mode=False)
        sys.stdout.flush()
    except (BrokenPipeError, SystemExit) as error:
        # Typer and Rich answer a closed pipe with exit code 1, which here means `warn`.
        if isinstance(error, SystemExit) and not isinstance(error.__context__, BrokenPipeError):
            raise
        os._exit(PIPE_CLOSED)
    except SmedicError as error:
        code = _complain(str(error))
    except typer.TyperException as error:  # Typer's own exit code for bad usage is 2, which here means `fail`.
        code = _complain(_usage_error(error))
    except Exception:  # And Python's for a bug is 1, which here means `warn`.
        sys.excepthook(*sys.exc_info())
        code = COULD_NOT_LOOK
    gc.freeze()  # Or Python would search all objects for garbage as it exits.
    sys.exit(code)


def _usage_error(error: typer.TyperException) -> str:
    command_line = getattr(error, "ctx", None)
    command = command_line.command_path if command_line else "smedic"
    message = error.format_message().replace("Value error, ", "").replace("Input should be", "it must be")
    message = re.sub(r" \(Possible options: (.*)\)", r". Did you mean \1?", message)
    return f"{message} (see {command} --help)"


def _complain(message: str) -> int:
    print(f"smedic: {one_line(message, 1000)}", file=sys.stderr)
    return COULD_NOT_LOOK


if __name__ == "__main__":
    main()
