"""A place in a program's source."""

from typing import NamedTuple


class Frame(NamedTuple):
    """Empty or 0 where unknown."""

    function: str
    file: str
    line: int
