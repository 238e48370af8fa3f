"""Short labels for long names, for charts."""

from __future__ import annotations

from collections.abc import Sequence

from uncore_plugin._units import printable

_CUT = "\N{HORIZONTAL ELLIPSIS}"


def _shared_length(first: str, second: str) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((at for at, (one, other) in pairs if one != other), min(len(first), len(second)))


def distinct_labels(names: Sequence[str], most: int) -> list[str]:
    """Each keeps its start, and the place where it first differs from the name that is most like it.

    Example: with 12 characters, `solver::detail::sweep_x` and `solver::detail::sweep_y` give `solv…sweep_x` and
    `solv…sweep_y`.
    """
    texts = list(map(printable, names))

    def label(text: str) -> str:
        if len(text) <= most:
            return text
        shared = max((_shared_length(text, other) for other in texts if other != text), default=0)
        if shared < most - 1:
            return text[: most - 1] + _CUT
        head = most // 3
        room = most - head - 1
        first = shared - room // 2
        return text[:head] + _CUT + (text[-room:] if first + room >= len(text) else text[first:][: room - 1] + _CUT)

    return list(map(label, texts))
