"""Drives the simulated cluster of docker/sim from a unit test.

Slurm, the clock, the nodes' power and the network are the simulator's. A test states a node's findings or a command's
answer directly, and smedic runs in the test's own thread.
"""
