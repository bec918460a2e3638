"""Judges a fault test from the controller's log, the jobs' own notes and the mocks' recorders.

It imports nothing of smedic's or of the mocks', and knows the safety rules only from the manual.

Each part's records are in a folder under `build/chaos`: each run and injected fault, the controller's log, the jobs'
notes, and what was truly wrong with each node. Run 0 and `resume --force` count as an admin. The test starts the hooks
itself, so Slurm does not act on their exit codes. Slurm sets a node DOWN after 12 s of silence.

A `BREACH` fails the test. So does `UNCLEAR`, where the log and Slurm's own answer differ. A `RACE` does not: that is
one of the races in docs/safety.md, a hold that went just before a command, or a crash of the controller. The modules in
`rules/` say exactly what they excuse. For each rule, a test breaks one line of smedic and requires the observer to
notice.
"""
