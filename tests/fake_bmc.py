"""A BMC for a FakeCluster."""

from smedic.parsers.bmc import Part, Sensor, Severity
from smedic.parsers.identity import Identity
from smedic.remote.bmc import Bmc, PowerState

SETTINGS = {"protocol": "ipmi", "address": "{node}-bmc", "user": "admin", "password_file": "/nowhere"}
LEAK = Sensor("Cold plate", Part.LEAK, Severity.CRITICAL, "")


def identity_of(name):
    return Identity.of(f"4c4c4544-0042-4310-8044-c1c04f3030{name[-2:]}", f"SN-{name}")


def identity_text(name):
    return f"uuid {identity_of(name).uuid}\nserial SN-{name}\n"


class FakeBmc(Bmc):
    def __init__(self, name):
        self.owner, self.state, self.error = name, PowerState.ON, None
        self.shown, self.log = [Sensor("Inlet", Part.HEAT, Severity.OK, "21 degrees C")], []
        self.commands, self.readings = [], 0
        self.obeys, self.after_command = {"on", "off"}, lambda: None

    def power(self):
        if self.error:
            raise self.error
        return self.state

    def turn(self, state):
        self.commands.append(state)
        if state in self.obeys:
            self.state = state
        self.after_command()

    def identity(self):
        return identity_of(self.owner)

    def sensors(self):
        self.readings += 1
        return tuple(self.shown)

    def events(self):
        return tuple(self.log)
