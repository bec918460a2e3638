"""What nccl-tests prints."""

GIB = 2**30
H100 = "NVIDIA H100 80GB HBM3"
HEADER = "#  size  count  type  redop  root  time  algbw  busbw  #wrong  time  algbw  busbw  #wrong\n"
FOOTER = "# Out of bounds values : 0 OK\n# Avg bus bandwidth    : 4.79995 \n#\n"


def start(*hosts, test="alltoall", gpus=8, model=H100):
    devices = (
        f"#  Rank {n * gpus + gpu:2} Group  0 Pid {4000 + gpu} on {host:>10} device {gpu:2} [0000:1b:00] {model}\n"
        for n, host in enumerate(hosts)
        for gpu in range(gpus)
    )
    return (
        f"# Collective test starting: {test}_perf\n"
        "# nThread 1 nGpus 1 minBytes 8 maxBytes 4294967296 step: 2(factor) warmup iters: 1 iters: 20\n"
        f"#\n# Using devices\n{''.join(devices)}#\n{HEADER}"
    )


def row(size, busbw, wrong=0):
    return (
        f"{size:12} {size // 4:12}  float  none  -1  43852.6  97.94  {busbw:.2f}  {wrong}  43886.9  97.86  1.00  N/A\n"
    )


def log(*hosts, busbw=92.0, **more):
    return start(*hosts, **more) + row(8, 0) + row(4 * GIB, busbw) + FOOTER
