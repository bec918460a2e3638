"""A site's own commands, for powerman, xCAT, Base Command Manager or a cloud. They bring no identity and no log."""

import re

from smedic.remote.bmc import Bmc, BmcError, PowerState, run, timed
from smedic.settings.bmc import BmcSettings, filled


def run_setting(key: str, name: str, settings: BmcSettings) -> str:
    """Run the shell command under that key, and return what it prints. Its text and output may hold secrets."""
    with timed(f"bmc.{key} for {name}"):
        script = filled(getattr(settings, key), name, for_shell=True)
        output = run(f"bmc.{key}", ["/bin/sh", "-c", script], settings.timeout)
    if output.exit_code:
        raise BmcError(f"bmc.{key} exited with {output.exit_code}; run it by hand to see why")
    return output.stdout


class SiteCommands(Bmc):
    def __init__(self, name: str, settings: BmcSettings) -> None:
        self.name, self.settings = name, settings

    def power(self) -> PowerState:
        text = run_setting("status_command", self.name, self.settings).lower()
        text = re.sub(r"(?m)^\w+:\s*$", "", text)  # powerman prints a heading also for a state that no node is in.
        states = set(re.findall(r"(?<![\w.-])(?:on|off)(?![\w-])", text))
        if len(states) != 1:
            raise BmcError("bmc.status_command must print one of the words on and off")
        return PowerState(states.pop())

    def turn(self, state: PowerState) -> None:
        run_setting(f"{state}_command", self.name, self.settings)
