"""Call stacks from a sample's registers and its copy of the stack, for code that keeps no frame pointer."""

import os
from typing import NamedTuple

from uncore_plugin._errors import UncoreError
from uncore_plugin._native import elfutils
from uncore_plugin._native.frame_rules import FrameRules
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
    link_register: int | None = None  # where a call leaves the return address, if it does not push it
    vector_granules: int = 0  # the SVE registers' length in 8 bytes, by which frames that spill them are sized


def _vector_granules() -> int:
    """Of this process, and so of a program that has not chosen another length. Old kernels do not sample it."""
    import ctypes

    get_vector_length, length_mask = 51, 0xFFFF
    length: int = ctypes.CDLL(None).prctl(get_vector_length, 0, 0, 0, 0)
    return (max(length, 0) & length_mask) // 8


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
        link_register=30,
        vector_granules=_vector_granules() if os.uname().machine == "aarch64" else 0,
    ),
}
_ARCHITECTURE = _ARCHITECTURES.get(os.uname().machine)

REGISTER_MASK: int = _ARCHITECTURE.mask if _ARCHITECTURE else 0
LINK_REGISTER = _ARCHITECTURE.link_register if _ARCHITECTURE else None


def stack_walker() -> StackWalker:
    """Raises UncoreError where stacks cannot be unwound."""
    if not _ARCHITECTURE:
        raise UncoreError(
            f"cannot unwind stacks on {os.uname().machine}: only x86-64 and AArch64 are supported. "
            "Use --call-graph fp, and build with -fno-omit-frame-pointer."
        )
    try:
        elfutils.load()
    except UncoreError as error:
        raise UncoreError(f"cannot unwind stacks: {error}\nOr use --call-graph fp.") from None
    return StackWalker(_ARCHITECTURE)


def rules_for(module: Module, offset: int, size: int) -> tuple[int, FrameRules | None]:
    """For an executable mapping: the address that the linker gave to its start, and its call frame information."""
    linked = module.linked_address(offset, size)
    return (0, None) if linked is None else (linked % 2**64, module.frame_rules)
