"""A simulated node's BMC, whose sensors, log and errors a test states."""

from sim import outputs
from sim.access import SimBmc
from smedic.parsers.bmc import Part, Sensor, Severity
from smedic.parsers.identity import Identity
from smedic.remote.bmc import PowerState

SETTINGS = {"protocol": "ipmi", "address": "{node}-bmc", "user": "admin", "password_file": "/nowhere"}
LEAK = Sensor("Cold plate", Part.LEAK, Severity.CRITICAL, "")


def identity_of(name):
    return Identity.of(*outputs.identity(name))


def identity_text(name):
    return "uuid {}\nserial {}\n".format(*outputs.identity(name))


class BmcDriver(SimBmc):
    DELAY = 0

    def __init__(self, name, wire):
        super().__init__(name, wire)
        self.owner, self.error = name, None
        self.shown, self.log = [*super().sensors()], []
        self.commands, self.readings = [], 0
        self.obeys, self.after_command = {"on", "off"}, lambda: None

    @property
    def state(self):
        return super().power()

    @state.setter
    def state(self, state):
        self.machine.switch(on=state is PowerState.ON)

    def power(self):
        if self.error:
            raise self.error
        return self.state

    def turn(self, state):
        self.commands.append(state)
        if state in self.obeys:
            super().turn(state)
            self.machine.timeline.wait(0)
        self.after_command()

    def identity(self):
        return identity_of(self.owner)

    def sensors(self):
        self.readings += 1
        return tuple(self.shown)

    def events(self):
        return tuple(self.log)
