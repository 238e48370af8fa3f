"""Numbers the modules and the addresses that samples fall on, and names them at the end."""

from __future__ import annotations

import os
import resource
from contextlib import suppress
from typing import Any

from uncore_plugin.record.address_space import live_task
from uncore_plugin.symbols.jit import ANY_MOMENT, Moment
from uncore_plugin.symbols.modules import JitMap, Module
from uncore_plugin.symbols.runtimes import jit_path
from uncore_plugin.symbols.sampled import Names, Place, name_places

DELETED = " (deleted)"
_MOST_OPEN = 4000
_DESCRIPTORS_EACH = 3


def _where_for_us(pid: int, path: str, span: str) -> str | None:
    """A process in a container has its own mounts. And while it lives, a deleted file can be opened through /proc:
    its program by its user, and a library by root. None if that fails, as another file may have the name by now."""
    process = f"/proc/{live_task(pid)}"
    if not path.endswith(DELETED):
        with suppress(OSError):
            if os.readlink(f"{process}/exe") == path + DELETED:
                return f"{process}/exe"
        inside = f"{process}/root{path}"
        with suppress(OSError):
            if os.path.samefile(inside, path):  # the way through /proc ends with the process, perhaps in a moment
                return path
        return inside if os.path.isfile(inside) else path
    for link in (f"{process}/exe", f"{process}/map_files/{span}"):
        with suppress(OSError):
            if os.readlink(link) == path and os.path.isfile(link):
                return link
    return None


def _other_root(pid: int) -> str:
    """The way to the root folder of a process that has its own mounts. Empty for any other."""
    process = f"/proc/{live_task(pid)}"
    with suppress(OSError):
        if os.readlink(f"{process}/ns/mnt") != os.readlink("/proc/self/ns/mnt"):
            return f"{process}/root"
    return ""


class PlaceTable:
    """A file is opened when it is mapped, so that it can be named even if it is deleted or rebuilt before the end."""

    def __init__(self) -> None:
        self._numbers: dict[object, int] = {}
        self._modules: dict[int, Names | None] = {}
        self._frames: dict[Place, int] = {}
        self.paths: list[str] = []
        self._news: dict[str, list[Any]] = {"modules": [], "frames": []}
        self._hints: dict[int, str] = {}
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        allowed = min(hard, soft + _MOST_OPEN * _DESCRIPTORS_EACH)
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
        self._room = min(_MOST_OPEN, allowed // 2 // _DESCRIPTORS_EACH)

    def file(self, pid: int, path: str, build_id: bytes = b"", inode: bytes = b"", span: str = "") -> int:
        """`path` may also be one of the kernel's names in brackets. `span` is the mapping's, as /proc names it."""
        key = path, build_id, inode
        if key not in self._numbers:
            found_at, path, module = _where_for_us(pid, path, span), path.removesuffix(DELETED), None
            if not found_at and not build_id:
                self._hints[len(self._numbers)] = (
                    f"{path} is unnamed: it was deleted or rebuilt after the process had loaded it. Attach as root."
                )
            elif self._room > 0:
                self._room -= 1
                module = Module(path, build_id, found_at=found_at, root=_other_root(pid))
            else:
                self._hints[len(self._numbers)] = f"{path} is unnamed: too many other files were mapped before it."
            self._add(key, path, module.build_id if module else build_id, module)
        return self._numbers[key]

    def generated_code(self, pid: int) -> JitMap:
        if pid not in self._numbers:
            self._add(pid, jit_path(pid), b"", jit_map := JitMap(pid))
            jit_map.poll()
        found = self._modules[self._numbers[pid]]
        assert isinstance(found, JitMap)
        return found

    def generated_frame(self, pid: int, address: int) -> int:
        moment = self.generated_code(pid).moment_of(address)
        return self.frame(self._numbers[pid], address, moment)

    def _add(self, key: object, path: str, build_id: bytes, module: Names | None) -> None:
        self._modules[self._numbers.setdefault(key, len(self._numbers))] = module
        self.paths.append(path)
        self._news["modules"].append((path, build_id.hex()))

    def module(self, number: int) -> Names | None:
        return self._modules[number]

    def frame(self, module: int, offset: int, moment: Moment = ANY_MOMENT) -> int:
        if (place := Place(module, offset, moment)) not in self._frames:
            self._frames[place] = len(self._frames)
            self._news["frames"].append((module, offset))
        return self._frames[place]

    def take_news(self) -> dict[str, Any]:
        news, self._news = self._news, {"modules": [], "frames": []}
        return news

    def names(self) -> dict[str, Any]:
        names, hints = name_places(self._frames, self._modules)
        return {"names": names, "hints": self._hints | hints}

    def close(self) -> None:
        for module in self._modules.values():
            if isinstance(module, Module):
                module.close()
