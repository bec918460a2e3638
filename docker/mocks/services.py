"""`systemctl` and `nv-fabricmanager`."""

from mocks.hardware import Host, not_mocked

SUB_STATES = {"active": "running", "inactive": "dead", "failed": "failed"}


def systemctl(host: Host, arguments: list[str]) -> tuple[str, int]:
    match arguments:
        case ["is-active", *units]:
            states = [host.services.get(unit.removesuffix(".service"), "inactive") for unit in units if unit != "--"]
            return "".join(f"{state}\n" for state in states), 0 if "active" in states else 3
        case ["show", option, unit] if option.startswith("--property="):
            unit = unit.removesuffix(".service")
            state = host.services.get(unit, "inactive")
            load = "loaded" if unit in host.services else "not-found"
            properties = {"LoadState": load, "ActiveState": state, "SubState": SUB_STATES[state], "Job": ""}
            wanted = option.removeprefix("--property=").split(",")
            return "".join(f"{name}={value}\n" for name, value in properties.items() if name in wanted), 0
    return not_mocked("systemctl", arguments)


def fabric_manager(host: Host, arguments: list[str]) -> tuple[str, int]:
    if arguments not in (["-v"], ["--version"]):
        not_mocked("nv-fabricmanager", arguments)
    return f"Fabric Manager version is : {host.fabric_manager}\n", 0
