"""The fault test: smedic on real Slurm while all that can go wrong does, and an observer that judges it."""
