from typing import Annotated

import typer

from smedic.collect.inspection import saved
from smedic.commands import options
from smedic.nettest.model import Judgement
from smedic.report import nettest, nettest_page, terminal
from smedic.report.pages import write_page
from smedic.util.errors import SmedicError


def inspect(
    files: Annotated[
        list[str], typer.Argument(metavar="FILE", help="Saved output, a folder of it, or - for standard input.")
    ],
    config: options.Config = None,
    html: options.Html = None,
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
      nccl-tests and rccl-tests, judged together, and scontrol show topology
    """
    options.one_of(json=json, html=bool(html))
    report = saved.inspect(files, options.context_from(config).settings)
    if html:
        if not report.network:
            raise SmedicError("--html draws the results of nccl-tests, and these files have none")
        write_page(html, nettest_page.as_html(report, report.network))
    elif json:
        print(nettest.as_json(report, report.network or Judgement()))
    elif report.network:
        nettest.show(report, report.network, verbose=verbose)
    else:
        noun = "file" if all(node.name in report.files for node in report.nodes) else "node"
        terminal.show(report, verbose=verbose, noun=noun)
    raise typer.Exit(report.status.exit_code)
