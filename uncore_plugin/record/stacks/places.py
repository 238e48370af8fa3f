"""Numbers the modules and the addresses that samples fall on, and names them at the end."""

from __future__ import annotations

import os
import resource
from contextlib import suppress
from typing import Any

from uncore_plugin.symbols.modules import JitMap, Module
from uncore_plugin.symbols.sampled import Names, jit_path, name_places

_DELETED = " (deleted)"
_MOST_OPEN = 4000
_DESCRIPTORS_EACH = 3


def _where_for_us(pid: int, path: str) -> str:
    """A process in a container has its own mounts. And while it lives, its program can be opened without a name."""
    with suppress(OSError):
        if os.readlink(f"/proc/{pid}/exe") == path + _DELETED:
            return f"/proc/{pid}/exe"
    return inside if os.path.isfile(inside := f"/proc/{pid}/root{path}") else path


class PlaceTable:
    """A file is opened when it is mapped, so that it can be named even if it is deleted or rebuilt before the end."""

    def __init__(self) -> None:
        self._numbers: dict[object, int] = {}
        self._modules: dict[int, Names | None] = {}
        self._frames: dict[tuple[int, int], int] = {}
        self._news: dict[str, list[Any]] = {"modules": [], "frames": []}
        self._hints: dict[int, str] = {}
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        allowed = min(hard, soft + _MOST_OPEN * _DESCRIPTORS_EACH)
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
        self._room = min(_MOST_OPEN, allowed // 2 // _DESCRIPTORS_EACH)

    def file(self, pid: int, path: str, build_id: bytes = b"", inode: bytes = b"") -> int:
        """`path` may also be one of the kernel's names in brackets."""
        key = path, build_id, inode
        if key not in self._numbers:
            path, module = path.removesuffix(_DELETED), None
            if self._room > 0:
                self._room -= 1
                module = Module(path, build_id, found_at=_where_for_us(pid, path))
            else:
                self._hints[len(self._numbers)] = f"{path} is unnamed: too many other files were mapped before it."
            self._add(key, path, module.build_id if module else build_id, module)
        return self._numbers[key]

    def generated_code(self, pid: int) -> int:
        if pid not in self._numbers:
            self._add(pid, jit_path(pid), b"", JitMap(pid))
        return self._numbers[pid]

    def _add(self, key: object, path: str, build_id: bytes, module: Names | None) -> None:
        self._modules[self._numbers.setdefault(key, len(self._numbers))] = module
        self._news["modules"].append((path, build_id.hex()))

    def module(self, number: int) -> Names | None:
        return self._modules[number]

    def frame(self, module: int, offset: int) -> int:
        if (module, offset) not in self._frames:
            self._frames[module, offset] = len(self._frames)
            self._news["frames"].append((module, offset))
        return self._frames[module, offset]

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
