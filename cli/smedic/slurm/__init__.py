"""Reading and changing Slurm."""
