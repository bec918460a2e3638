"""What playbooks have to say to those on call."""

from smedic.notify.alerts import message
from smedic.repair.turn import Turn


def post(turn: Turn, text: str, *, urgent: bool = False, command: str = "node") -> str:
    """It goes out at the end of the round. Returns why not, if it will not."""
    if not (turn.settings.notify.urls or turn.settings.notify.file):
        return "no destination is set under notify"
    name, lines = turn.repair.node, text.strip().splitlines() or [turn.repair.playbook]
    turn.news.append(
        message(turn.now, f"{name}: {lines[0]}", [*lines, f"Next: smedic {command} {name}"], urgent=urgent)
    )
    return ""
