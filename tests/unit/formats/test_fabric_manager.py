import pytest

from judging import read
from smedic.api import FabricManager


@pytest.mark.parametrize(
    ("properties", "state"),
    [
        ("LoadState=loaded ActiveState=active SubState=running Job=", "active"),
        ("LoadState=loaded ActiveState=failed SubState=failed Job=", "failed"),
        ("LoadState=masked ActiveState=inactive SubState=dead Job=", "inactive"),
        ("LoadState=not-found ActiveState=inactive SubState=dead Job=", "not-found"),
        ("LoadState=loaded ActiveState=activating SubState=start Job=71", "starting"),
        pytest.param("LoadState=loaded ActiveState=inactive SubState=dead Job=71", "starting", id="queued at boot"),
        pytest.param("LoadState=loaded ActiveState=activating SubState=auto-restart Job=", "failed", id="crash loop"),
        ("", None),
    ],
)
def test_the_units_state(properties, state):
    assert read(FabricManager, properties.replace(" ", "\n")) == FabricManager(state, None)


def test_the_version_keeps_its_leading_zeros():
    assert read(FabricManager, "ActiveState=active\nFabric Manager version is : 535.104.05\n").version == "535.104.05"
