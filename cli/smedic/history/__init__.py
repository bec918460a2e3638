"""What smedic remembers. Slurm's reason is the truth about a hold, so losing all this releases no node."""
