"""Faults over time: `postmortem` and `lemons`. `archive` and `logs` do the I/O."""
