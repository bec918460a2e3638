"""The partitions that `AllowGroups` or `RootOnly` closes to a user. Slurm enforces both without accounting."""

import grp
import os
import pwd
from collections.abc import Iterable
from dataclasses import dataclass, field

from smedic.slurm.config import Config
from smedic.slurm.partitions import Partition


@dataclass(frozen=True)
class UserAccess:
    """Both have the reason, by partition."""

    closed: dict[str, str] = field(default_factory=dict)
    unknown: dict[str, str] = field(default_factory=dict)


def access_of(user: str, partitions: Iterable[Partition], config: Config) -> UserAccess:
    access = UserAccess()
    if user in ("root", config.text("SlurmUser").partition("(")[0]):
        return access
    for partition in partitions:
        name, answers = partition.name, [_is_member(user, group) for group in partition.groups]
        if partition.is_root_only:
            access.closed[name] = f"partition {name} takes only jobs that root submits"
        elif answers and not any(answers):
            rule = f"partition {name} is only for members of {' or '.join(partition.groups)}"
            if None in answers:
                access.unknown[name] = f"{rule}, and this host cannot tell whether user {user} is one"
            else:
                access.closed[name] = f"{rule}, and user {user} is not one"
    return access


def _is_member(user: str, group: str) -> bool | None:
    """None if this host does not know the user or the group. The controller's host may."""
    try:
        return grp.getgrnam(group).gr_gid in os.getgrouplist(user, pwd.getpwnam(user).pw_gid)
    except KeyError:
        return None
