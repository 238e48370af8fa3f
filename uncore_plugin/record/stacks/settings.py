"""How call stacks are sampled."""

from __future__ import annotations

from typing import NamedTuple

_IP, _TID, _TIME, _CALLCHAIN, _BRANCH_STACK, _REGS_USER, _STACK_USER = 1, 2, 4, 1 << 5, 1 << 11, 1 << 12, 1 << 13
_USER_BRANCHES, _ANY_BRANCH, _SAVE_TYPE = 1, 1 << 3, 1 << 16
_TYPICAL_CHAIN_BYTES, _BRANCH_BYTES = 512, 1024


class StackSettings(NamedTuple):
    hertz: int | None = None
    """None is the default, or the kernel's limit if that is lower."""
    stack_bytes: int = 0
    """How much of the stack is copied and unwound. With 0, the kernel follows frame pointers."""
    branches: bool = False
    link_register: int | None = None
    """Its number, where it is sampled beside the frame pointers."""

    @property
    def sample_type(self) -> int:
        stack = _REGS_USER | _STACK_USER if self.stack_bytes else _CALLCHAIN | _REGS_USER * bool(self.link_register)
        return _IP | _TID | _TIME | stack | _BRANCH_STACK * self.branches

    @property
    def branch_filter(self) -> int:
        return (_USER_BRANCHES | _ANY_BRANCH | _SAVE_TYPE) * self.branches

    @property
    def registers(self) -> int:
        from uncore_plugin.symbols.unwinding import REGISTER_MASK

        return REGISTER_MASK if self.stack_bytes else 1 << self.link_register if self.link_register else 0

    @property
    def sample_bytes(self) -> int:
        return self.stack_bytes + _TYPICAL_CHAIN_BYTES + _BRANCH_BYTES * self.branches
