"""Call stacks from a sample's registers and its copy of the stack, for code that keeps no frame pointer."""

import os
from typing import NamedTuple

from uncore_plugin._errors import UncoreError
from uncore_plugin._native import elfutils
from uncore_plugin._native.stack_walk import StackWalker
from uncore_plugin.symbols.modules import Module


class Architecture(NamedTuple):
    """Registers go by their DWARF numbers, except in `mask`."""

    mask: int
    sampled: tuple[int, ...]  # in the order of the mask's bits
    program_counter: int
    stack_pointer: int
    frame_pointer: int
    preserved: tuple[int, ...]  # by a function, for its caller
    address_bits: int  # the others may hold a signature
    calls_push: bool  # the return address, so that a frame record is at the top of its frame


_ARCHITECTURES = {
    "x86_64": Architecture(
        mask=0xFF01FF,
        sampled=(0, 3, 2, 1, 4, 5, 6, 7, 16, *range(8, 16)),
        program_counter=16,
        stack_pointer=7,
        frame_pointer=6,
        preserved=(3, 6, 12, 13, 14, 15),
        address_bits=64,
        calls_push=True,
    ),
    "aarch64": Architecture(
        mask=(1 << 33) - 1,
        sampled=tuple(range(33)),
        program_counter=32,
        stack_pointer=31,
        frame_pointer=29,
        preserved=tuple(range(19, 30)),
        address_bits=48,
        calls_push=False,
    ),
}
_ARCHITECTURE = _ARCHITECTURES.get(os.uname().machine)

REGISTER_MASK: int = _ARCHITECTURE.mask if _ARCHITECTURE else 0


class Unwinder:
    """One process's address space."""

    def __init__(self) -> None:
        if not _ARCHITECTURE:
            raise UncoreError(
                f"cannot unwind stacks on {os.uname().machine}: only x86-64 and AArch64 are supported. "
                "Use --call-graph fp, and build with -fno-omit-frame-pointer."
            )
        try:
            elfutils.load()
        except UncoreError as error:
            raise UncoreError(f"cannot unwind stacks: {error}\nOr use --call-graph fp.") from None
        self._walker = StackWalker(_ARCHITECTURE)

    def map(self, start: int, end: int, file_offset: int, module: Module) -> None:
        """An executable mapping, which replaces what it overlaps. Give anonymous ones too: a stack ends outside all."""
        linked = module.linked_address(file_offset, end - start)
        if linked is None:
            self._walker.map(start, end, 0, None)
        else:
            self._walker.map(start, end, (start - linked) % 2**64, module.frame_rules)

    def copy(self) -> "Unwinder":
        child = Unwinder()
        child._walker = self._walker.copy()
        return child

    def unwind(self, registers: bytes, stack: bytes) -> bytes:
        """Native 64-bit words: the sampled address, then return addresses outwards. Empty without registers.

        An instruction that a signal interrupted is given plus 1, so that it is looked up as return addresses are.
        """
        return self._walker.walk(registers, stack)
