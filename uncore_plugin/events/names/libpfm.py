"""A small binding of the system's libpfm4, loaded on first use.

Its state is shared by the whole process, so it is never terminated: PAPI may be using it too.
"""

from __future__ import annotations

import ctypes
import os
from ctypes import POINTER, Structure, byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p, sizeof
from dataclasses import dataclass
from functools import cache, cached_property

MISSING = "libpfm4 is not installed (on Debian: apt install libpfm4; on RHEL: dnf install libpfm)"

_SONAME = "libpfm.so.4"
_INACTIVE = "LIBPFM_ENCODE_INACTIVE"
_OS_NONE, _OS_PERF_EVENT = 0, 1
_UNIT_MASK = 1
_USER_AND_KERNEL = 0x9
_MOST_PMUS = 4096


class _PmuInfo(Structure):
    _fields_ = (
        ("name", c_char_p), ("desc", c_char_p), ("size", c_size_t), ("pmu", c_int), ("type", c_int),
        ("nevents", c_int), ("first_event", c_int), ("max_encoding", c_int), ("num_cntrs", c_int),
        ("num_fixed_cntrs", c_int), ("is_present", c_uint, 1),
    )  # fmt: skip


class _EventInfo(Structure):
    _fields_ = (
        ("name", c_char_p), ("desc", c_char_p), ("equiv", c_char_p), ("size", c_size_t), ("code", c_uint64),
        ("pmu", c_int), ("dtype", c_int), ("idx", c_int), ("nattrs", c_int), ("reserved", c_int), ("flags", c_uint),
    )  # fmt: skip


class _AttributeInfo(Structure):
    _fields_ = (
        ("name", c_char_p), ("desc", c_char_p), ("equiv", c_char_p), ("size", c_size_t), ("code", c_uint64),
        ("type", c_int), ("idx", c_int), ("ctrl", c_int), ("flags", c_uint), ("default", c_uint64),
    )  # fmt: skip


class _RawEncoding(Structure):
    _fields_ = (("codes", POINTER(c_uint64)), ("fstr", c_void_p), ("size", c_size_t), ("count", c_int), ("idx", c_int))


class PerfAttributes(Structure):
    """The start of `perf_event_attr`, and room for the rest."""

    _fields_ = (
        ("type", c_uint), ("size", c_uint), ("config", c_uint64), ("unused", c_uint64 * 3), ("flags", c_uint64),
        ("wakeup", c_uint64), ("config1", c_uint64), ("config2", c_uint64), ("rest", c_uint64 * 23),
    )  # fmt: skip


class _PerfEncoding(Structure):
    _fields_ = (
        ("attr", POINTER(PerfAttributes)), ("fstr", c_void_p), ("size", c_size_t), ("idx", c_int), ("cpu", c_int),
        ("flags", c_int), ("pad", c_int),
    )  # fmt: skip


class PfmError(Exception):
    """libpfm's own words for why it cannot encode a name."""


@dataclass(frozen=True)
class PfmEvent:
    library: ctypes.CDLL
    index: int
    name: str
    description: str
    attributes: int

    @cached_property
    def unit_masks(self) -> dict[str, str]:
        """Descriptions by upper-case name."""
        masks = {}
        for number in range(self.attributes):
            info = _AttributeInfo(size=sizeof(_AttributeInfo))
            failed = self.library.pfm_get_event_attr_info(self.index, number, _OS_NONE, byref(info))
            if not failed and info.type == _UNIT_MASK:
                masks[_text(info.name).upper()] = _text(info.desc)
        return masks


@dataclass(frozen=True)
class PfmPmu:
    library: ctypes.CDLL
    name: str
    first_event: int
    present: bool
    """libpfm has found it on this machine."""

    @cached_property
    def events(self) -> dict[str, PfmEvent]:
        """By upper-case name."""
        events, index = {}, self.first_event
        while index != -1:
            info = _EventInfo(size=sizeof(_EventInfo))
            if not self.library.pfm_get_event_info(index, _OS_NONE, byref(info)):
                name = _text(info.name).upper()
                events[name] = PfmEvent(self.library, index, name, _text(info.desc), info.nattrs)
            index = self.library.pfm_get_event_next(index)
        return events

    def codes(self, event: str) -> list[int]:
        """The control value, then the filters. Unlike libpfm's perf encoding, it needs no PMU and loses no filter."""
        codes = (c_uint64 * 8)()
        encoding = _RawEncoding(codes=codes, size=sizeof(_RawEncoding), count=len(codes))
        self._encode(event, _OS_NONE, encoding)
        return list(codes[: encoding.count])

    def perf_attributes(self, event: str) -> PerfAttributes:
        attributes = PerfAttributes()
        self._encode(event, _OS_PERF_EVENT, _PerfEncoding(ctypes.pointer(attributes), size=sizeof(_PerfEncoding)))
        return attributes

    def _encode(self, event: str, interface: int, encoding: Structure) -> None:
        name = f"{self.name}::{event}".encode()
        if status := self.library.pfm_get_os_event_encoding(name, _USER_AND_KERNEL, interface, byref(encoding)):
            raise PfmError(_text(self.library.pfm_strerror(status)))


def _text(value: bytes | None) -> str:
    return (value or b"").decode(errors="replace").strip()


@cache
def pfm_pmus() -> dict[str, PfmPmu]:
    """Every PMU that libpfm has a table for, whether or not this machine has it. Empty without libpfm."""
    try:
        library = ctypes.CDLL(_SONAME)
    except OSError:
        return {}
    library.pfm_strerror.restype = c_char_p
    before = os.environ.get(_INACTIVE)
    os.environ[_INACTIVE] = "1"
    try:
        failed = library.pfm_initialize()
    finally:  # the measured command must not inherit it
        if before is None:
            del os.environ[_INACTIVE]
        else:
            os.environ[_INACTIVE] = before
    pmus = {}
    for number in range(0 if failed else _MOST_PMUS):
        info = _PmuInfo(size=sizeof(_PmuInfo))
        if not library.pfm_get_pmu_info(number, byref(info)):
            name = _text(info.name).lower()
            pmus[name] = PfmPmu(library, name, info.first_event, bool(info.is_present))
    return pmus


def full_name(text: str) -> str | None:
    """libpfm's own complete spelling of an event for perf. None if it cannot encode the event on this machine."""
    library = next((pmu.library for pmu in pfm_pmus().values()), None)
    name = c_char_p()
    encoding = _PerfEncoding(ctypes.pointer(PerfAttributes()), ctypes.addressof(name), sizeof(_PerfEncoding))
    if not library or library.pfm_get_os_event_encoding(
        text.encode(), _USER_AND_KERNEL, _OS_PERF_EVENT, byref(encoding)
    ):
        return None
    spelled = _text(name.value)
    ctypes.CDLL(None).free(name)
    return spelled
