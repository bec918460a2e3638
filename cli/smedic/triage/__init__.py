"""Why a running job is slow or hangs. `sampling.py` and `job.py` ask the nodes, and the other modules only judge."""
