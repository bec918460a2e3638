"""The limits of each QOS and account, and how much of them is in use.

Two sources are joined. The controller counts the use, and `PrivateData=usage` hides all of its associations but the
user's own. slurmdbd has the flags and the default QOS, and limits for each user also where no job has come yet.
"""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from smedic.slurm.client import Slurm, SlurmError
from smedic.slurm.config import Config
from smedic.slurm.fields import duration, mebibytes, pairs, whole, words
from smedic.util.threads import pool_of

LimitValues = dict[tuple[str, str], float]
"""Values by sacctmgr's name of a limit and by TRES, which is empty for jobs and time. In minutes and MiB."""

_GROUP = ("GrpJobs", "GrpSubmitJobs", "GrpWall", "GrpTRES", "GrpTRESMins", "GrpTRESRunMins")
_EACH_JOB = ("MaxWall", "MaxTRES", "MaxTRESPerNode", "MaxTRESMins")
_ASSOCIATION = ("Account", "Partition", "ParentName", "QOS", "DefaultQOS", *_GROUP, *_EACH_JOB)
_QOS = ("Name", "Flags", "LimitFactor", "UsageFactor")
_QOS_LIMITS = tuple(f"Max{what}Per{whom}" for what in ("TRES", "Jobs", "SubmitJobs") for whom in ("User", "Account"))
_RUNNING_MINUTES = ("MaxTRESRunMinsPerUser", "MaxTRESRunMinsPerAccount")
_ENDINGS = {"PJ": "", "PN": "PerNode", "PU": "PerUser", "PA": "PerAccount"}
_COLUMN = re.compile(r"((?:Grp|Max|Min)(?:Jobs|SubmitJobs|Wall|TRES(?:Mins|RunMins)?))(PJ|PN|PU|PA)?")
_AMOUNT = re.compile(r"(?:([^=,]+)=)?(N|\d+)(?:\((\d+)[\d.]*\))?")
_ENTRY = re.compile(r"(\S+)=\{([^}]*)\}")


@dataclass
class Association:
    """Slurm's association of a user with an account, or of an account with its parent."""

    values: LimitValues = field(default_factory=dict)
    used: LimitValues | None = None
    """None where PrivateData hides it."""
    parent: str = ""
    qos: tuple[str, ...] = ()
    default_qos: str = ""


@dataclass
class Qos:
    values: LimitValues = field(default_factory=dict)
    used: LimitValues = field(default_factory=dict)
    """The use by everyone. For the limits per user, the use by the user who was asked about."""
    used_by_account: dict[str, LimitValues] = field(default_factory=dict)
    flags: tuple[str, ...] = ()
    limit_factor: float = 1
    usage_factor: float = 1
    is_complete: bool = True
    """False while it has limits in percent, which Slurm shows as numbers only after a first job."""


@dataclass
class AccountingLimits:
    """The limits that concern one user."""

    default_account: str = ""
    is_operator: bool = False
    """The user is an operator or an administrator, and so may use any QOS."""
    own: dict[tuple[str, str], Association] = field(default_factory=dict)
    """The user's associations, by account and partition. An empty partition means any."""
    accounts: dict[str, Association] = field(default_factory=dict)
    qos: dict[str, Qos] = field(default_factory=dict)
    trouble: str | None = None
    """Why the limits could not be read."""


def enforces(config: Config, what: Literal["associations", "limits", "qos", "safe"]) -> bool:
    return config.has("AccountingStorageEnforce", what)


def read_limits(slurm: Slurm, config: Config, user: str) -> AccountingLimits:
    cluster, qos_columns = f"cluster={config.text('ClusterName')}", (*_QOS, *_QOS_LIMITS)
    if config.version >= (24, 5):
        qos_columns += _RUNNING_MINUTES

    def rows(kind: Literal["qos", "assoc"], columns: Sequence[str], *filters: str) -> list[dict[str, str]]:
        return [dict(zip(columns, row, strict=True)) for row in slurm.rules(kind, columns, *filters)]

    with pool_of(3) as pool:
        qos = pool.submit(rows, "qos", qos_columns)
        own, accounts = (pool.submit(rows, "assoc", _ASSOCIATION, cluster, f"user={name}") for name in (user, ""))
        try:
            return parse_limits(slurm.usage_of(user), qos.result(), own.result(), accounts.result())
        except SlurmError as error:
            return AccountingLimits(trouble=str(error))
        except (KeyError, ValueError) as error:
            return AccountingLimits(trouble=f"cannot understand what Slurm printed of them: {error!r}")


Rows = Sequence[Mapping[str, str]]


def parse_limits(usage: str, qos: Rows, own: Rows, accounts: Rows) -> AccountingLimits:
    """`usage` is `scontrol --oneliner show assoc_mgr` for one user, and the rows are sacctmgr's."""
    limits = AccountingLimits(
        own={(row["Account"], row["Partition"]): _association(row) for row in own},
        accounts={row["Account"]: _association(row) for row in accounts},
        qos={row["Name"]: _qos(row) for row in qos},
    )
    if not whole(usage).startswith("Current Association Manager state"):
        raise ValueError("no state of the association manager")
    user = re.search(r"^UserName=\S*\((\d+)\) DefAccount=(\S*) .*AdminLevel=(\w+)", usage, re.MULTILINE)
    uid, limits.default_account, level = user.groups() if user else ("", "", "")
    limits.is_operator = uid == "0" or level in ("Operator", "Administrator")
    for line in usage.splitlines():
        if line.startswith("ClusterName="):
            _add_association(limits, pairs(line.partition(" Comment=")[0]))
        elif name := re.match(r"QOS=(.*?)\(\d+\) ", line):
            _add_qos(limits.qos.setdefault(name[1], Qos()), line, uid)
    return limits


def _association(row: Mapping[str, str]) -> Association:
    return Association(_stored(row), None, row["ParentName"], words(row["QOS"]), row["DefaultQOS"])


def _qos(row: Mapping[str, str]) -> Qos:
    flags, values = words(row["Flags"]), _stored(row)
    percentages = {key for key in values if key[1] and "Relative" in flags}
    return Qos(
        {key: value for key, value in values.items() if key not in percentages},
        flags=flags,
        limit_factor=float(row["LimitFactor"] or 1),
        usage_factor=float(row["UsageFactor"] or 1),
        is_complete=not percentages,
    )


def _stored(row: Mapping[str, str]) -> LimitValues:
    values: LimitValues = {}
    for column, text in row.items():
        if not text or not column.startswith(("Grp", "Max")):
            continue
        if column.endswith("Wall"):
            values[column, ""] = duration(text) / 60
        else:
            for tres, _, number in (entry.rpartition("=") for entry in words(text)):
                values[column, tres] = mebibytes(number)  # Only sizes have a unit.
    return values


def _add_association(limits: AccountingLimits, keys: Mapping[str, str]) -> None:
    if "UserName" in keys:
        association = limits.own.setdefault((keys["Account"], keys.get("Partition", "")), Association())
    else:
        association = limits.accounts.setdefault(keys["Account"], Association())
        association.parent = keys.get("ParentAccount", "").partition("(")[0]
    # The controller's values are the ones in force. It may not yet have inherited a new limit from a parent account.
    association.values, association.used = _values(keys), _used(keys)


def _add_qos(qos: Qos, line: str, uid: str) -> None:
    head, _, rest = line.partition(" Account Limits=")
    of_accounts, _, of_users = rest.partition(" User Limits=")
    accounts, users = (dict(_ENTRY.findall(text)) for text in (of_accounts, of_users))
    # Every entry repeats the limits. Later versions put the user's name before the number.
    own = next((text for user, text in users.items() if user == uid or user.endswith(f"({uid})")), "")
    for text in (head, next(iter(accounts.values()), ""), next(iter(users.values()), "")):
        qos.values |= _values(pairs(text))
    qos.used = _used(pairs(f"{head} {own}"))
    qos.used_by_account = {account: _used(pairs(text)) for account, text in accounts.items()}
    qos.is_complete |= bool(accounts and users)


def _values(keys: Mapping[str, str]) -> LimitValues:
    return {key: value for key, value, _ in _counted(keys) if value < math.inf}


def _used(keys: Mapping[str, str]) -> LimitValues:
    return {key: used for key, _, used in _counted(keys) if used}


def _counted(keys: Mapping[str, str]) -> Iterator[tuple[tuple[str, str], float, float]]:
    """Yield each limit's value and use, from keys such as `GrpJobs=4(1)` and `GrpTRES=cpu=N(2),gres/gpu=8(1)`."""
    for name, text in keys.items():
        if column := _COLUMN.fullmatch(name):
            for tres, value, used in _AMOUNT.findall(text):
                key = column[1] + _ENDINGS.get(column[2], ""), tres
                yield key, math.inf if value == "N" else int(value), int(used or 0)
