"""The user behind `sudo`, who should own the output and run the command."""

from __future__ import annotations

import os
import pwd
from typing import NamedTuple


class Caller(NamedTuple):
    user: int
    group: int
    groups: tuple[int, ...]
    environment: dict[str, str]
    """The variables that sudo set to root's values."""


def sudo_caller() -> Caller | None:
    user, group = (os.environ.get(name, "") for name in ("SUDO_UID", "SUDO_GID"))
    if os.geteuid() != 0 or not (user.isdecimal() and group.isdecimal()) or int(user) == 0:
        return None
    try:
        entry = pwd.getpwuid(int(user))
    except KeyError:
        return Caller(int(user), int(group), (int(group),), {})
    environment = {"USER": entry.pw_name, "LOGNAME": entry.pw_name, "HOME": entry.pw_dir}
    return Caller(int(user), int(group), tuple(os.getgrouplist(entry.pw_name, int(group))), environment)
