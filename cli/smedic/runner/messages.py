"""What playbooks have to say to those on call."""

from smedic.notify.alerts import message
from smedic.records import Message
from smedic.repair.turn import Turn


def post(turn: Turn, text: str, *, urgent: bool = False, command: str = "node") -> str:
    """It goes out at the end of the round. Returns why not, if it will not."""
    if not (turn.settings.notify.urls or turn.settings.notify.file):
        return "no destination is set under notify"
    text = text.strip() or turn.repair.playbook
    turn.news.append(about(turn.repair.node, text, turn.now, urgent=urgent, command=command))
    return ""


def about(name: str, text: str, now: float, *, urgent: bool, command: str = "node") -> Message:
    lines = text.splitlines()
    return message(now, f"{name}: {lines[0]}", [*lines, f"Next: smedic {command} {name}"], urgent=urgent)
