"""Picks a transport, and imports only that one."""

from smedic.fanout.transport import Transport
from smedic.settings.schema import Settings


def transport_for(settings: Settings) -> Transport:
    if settings.transport == "local":
        from smedic.fanout.local import LocalTransport

        return LocalTransport()

    from smedic.fanout.fabric import FabricTransport

    return FabricTransport(settings.ssh, settings.fanout)
