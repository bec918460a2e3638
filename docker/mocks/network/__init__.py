"""nccl-tests 2.17.6, perftest and nvbandwidth 0.8, in /opt/nettests of each GPU node, which is not on the PATH.

They move no data and take no time. Options, columns, messages and exit codes follow the tools' sources, and the figures
of healthy H100 nodes follow published runs. These parts are inferred:

- Every other figure, and what each fault does to one.
- That a task which srun gave no PMI runs alone, as with MPICH. Open MPI refuses to start.
- The line numbers and the order of the lines in errors. Only rank 0 fails, and the usage texts are cut short.
"""
