"""What playbooks have to say to those on call."""

from smedic.core.records import Message
from smedic.notify.wording import message
from smedic.repair.turn import Turn


def post(turn: Turn, text: str, *, urgent: bool = False, command: str = "node", may_mention: bool = False) -> str:
    """It goes out at the end of the round. Returns why not, if it will not."""
    if not (turn.settings.notify.urls or turn.settings.notify.file):
        return "no destination is set under notify"
    text = text.strip() or turn.repair.playbook
    turn.news.append(about(turn.repair.node, text, turn.now, urgent=urgent, command=command, may_mention=may_mention))
    return ""


def about(
    name: str, text: str, now: float, *, urgent: bool, command: str = "node", may_mention: bool = False
) -> Message:
    lines = [*text.splitlines(), f"Next: smedic {command} {name}"]
    return message(now, f"{name}: {lines[0]}", lines, urgent=urgent, may_mention=may_mention)
