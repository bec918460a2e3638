"""A simulated year of a large cluster, to estimate what smedic is worth. docs/worth.md has the method and the figures.

`troubles` draws what goes wrong, `cluster` shows it on the simulator's nodes, and `people` answer smedic's alerts.
`cron` runs smedic, `shortcuts` makes that affordable, and `tally` counts the outcome from the cluster's true state.
"""
