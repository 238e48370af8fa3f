"""The user behind `sudo`, who should own the output and run the command."""

from __future__ import annotations

import os
import pwd
from collections.abc import Callable
from typing import NamedTuple, TypeVar

_Result = TypeVar("_Result")


class Caller(NamedTuple):
    user: int
    group: int
    groups: tuple[int, ...]
    environment: dict[str, str]
    """The variables that sudo set to root's values."""

    def write_files(self) -> None:
        """From now on this thread creates and writes files as the caller.

        It still reads as root, since our own modules and libraries may be installed where only root can.
        """
        from uncore_plugin._native.system import keep_reading_any_file, use_files_as

        use_files_as(self.user, self.group, self.groups)
        keep_reading_any_file()


def as_caller(caller: Caller | None, action: Callable[[], _Result]) -> _Result:
    """Calls `action` in a thread that writes files as the caller, if there is one."""
    if not caller:
        return action()
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as thread:
        thread.submit(caller.write_files).result()
        return thread.submit(action).result()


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
