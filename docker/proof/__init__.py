"""Real Slurm as the judge of `smedic place`. Only `asker` imports smedic, and it is a process of its own."""
