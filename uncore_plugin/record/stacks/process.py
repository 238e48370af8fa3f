"""A sampled process, and the code that it has had at each time of a batch."""

from __future__ import annotations

from itertools import count

from uncore_plugin._native.code_map import CodeMap, Nowhere
from uncore_plugin.record.address_space import Code, code_of
from uncore_plugin.record.stacks.places import DELETED, PlaceTable
from uncore_plugin.symbols.modules import JitMap, Module
from uncore_plugin.symbols.unwinding import rules_for

_NO_FILE = ("//anon", "/dev/zero", "/anon_hugepage", "/SYSV", "/memfd:", "[heap]", "[stack", "[anon")
_salts = count(1)


def _is_file(code: Code) -> bool:
    return bool(code.path) and not code.path.startswith(_NO_FILE)


class Process:
    def __init__(self, pid: int, places: PlaceTable, unwinds: bool) -> None:
        self.pid = pid
        self.name = self.rank = ""
        self.threads: set[int] = set()
        self.versions: list[tuple[int, CodeMap]] = [(0, CodeMap())]
        """Its code from each time on. A new version begins only where a mapping replaces another."""
        self.salt = next(_salts)
        """Changes whenever an address in no file may have got another name."""
        self.jit_map: JitMap | None = None
        self.doubted_since: int | None = None
        """From when on records of its mappings may be missing."""
        self._places, self._unwinds = places, unwinds

    @property
    def code(self) -> CodeMap:
        return self.versions[-1][1]

    def forked(self, pid: int) -> Process:
        child = Process(pid, self._places, self._unwinds)
        child.name, child.rank, child.doubted_since = self.name, self.rank, self.doubted_since
        child.versions = [(0, self.code.copy())]
        return child

    def begin_batch(self) -> None:
        del self.versions[:-1]
        if self.jit_map and self.jit_map.poll():
            self.salt = next(_salts)

    def generated_frame(self, address: int) -> int:
        self.jit_map = self._places.generated_code(self.pid)
        return self._places.generated_frame(self.pid, address)

    def replace_code(self, code: CodeMap, since: int) -> None:
        self.versions.append((max(since, self.versions[-1][0]), code))

    def map(self, new: Code, since: int) -> int:
        """Return the module's number."""
        module: int = Nowhere.GENERATED
        linked, rules = 0, None
        if _is_file(new):
            module = self._places.file(self.pid, new.path, new.build_id, new.inode, f"{new.start:x}-{new.end:x}")
            if self._unwinds and isinstance(names := self._places.module(module), Module):
                linked, rules = rules_for(names, new.offset, new.end - new.start)
        is_known = module == Nowhere.GENERATED and self._has(new)  # a compiler changes its pages' rights all the time
        if not is_known and self.code.overlaps(new.start, new.end) and since > self.versions[-1][0]:
            self.replace_code(self.code.copy(), since)
        self.code.add(new.start, new.end, new.offset, module, linked, rules)
        return module

    def _has(self, code: Code) -> bool:
        """Whether both ends of a mapping are known as that."""
        ends = [self.code.at(code.start), self.code.at(code.end - 1)]
        if not _is_file(code):
            return all(module == Nowhere.GENERATED for module, _ in ends)
        path, offsets = code.path.removesuffix(DELETED), (code.offset, code.offset + code.end - 1 - code.start)
        return all(
            module >= 0 and (self._places.paths[module], offset) == (path, expected)
            for (module, offset), expected in zip(ends, offsets, strict=True)
        )

    def doubt(self, since: int) -> None:
        self.doubted_since = since if self.doubted_since is None else min(since, self.doubted_since)

    def reload(self) -> bool:
        """Add the code that /proc shows and that is not known. Return whether there was any."""
        since, self.doubted_since = self.doubted_since or 0, None
        try:
            missing = [code for code in code_of(self.pid) if not self._has(code)]
        except OSError:  # it has ended
            return False
        for code in missing:
            self.map(code, since)
        return bool(missing)
