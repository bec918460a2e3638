from typing import Annotated

import typer

from smedic.collect.inspection import saved
from smedic.commands import options
from smedic.report import document, terminal


def inspect(
    files: Annotated[list[str], typer.Argument(metavar="FILE", help="Saved output, or - for standard input.")],
    config: options.Config = None,
    json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Check saved output as a sweep would.

    Output of pdsh, clush or dshbak is checked host by host. smedic recognises these formats by their content:

    \b
      nvidia-smi -q, -q -x, nvlink -s, nvlink -e, topo -m, and its errors
      the faults in plain nvidia-smi, in --query-gpu, and in lines cut out of -q
      dmesg, journalctl -k, or a syslog file
      dcgmi diag, nvsm show health, nvidia-container-cli info
      ibstat
      ipmitool sel elist and sdr elist, and Redfish's logs and sensors
      chronyc tracking, ntpq -p, timedatectl
    """
    report = saved.inspect(files, options.context_from(config).settings)
    if json:
        print(document.as_json(report, report.status))
    else:
        noun = "file" if all(node.name in files for node in report.nodes) else "node"
        terminal.show(report, verbose=verbose, noun=noun)
    raise typer.Exit(report.status.exit_code)
