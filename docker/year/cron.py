"""The two lines of cron: a sweep every five minutes and, with unattended repairs, `remediate` two minutes later."""

from year.head import YearHead

TICK, REMEDIATE_AT = 300, 120


class Cron:
    def __init__(self, head: YearHead) -> None:
        self.head, self.timeline = head, head.timeline

    def tick(self) -> None:
        self.timeline.after(TICK, self.tick)
        self.sweep()
        if self.head.settings.playbooks.unattended:
            self.timeline.after(REMEDIATE_AT, self.remediate)

    def sweep(self) -> None:
        self.head.sweep()

    def remediate(self) -> None:
        self.head.remediate()
