"""Finds sick GPU nodes in a Slurm cluster and drains them without hurting a job."""

__version__ = "0.1.0"
