"""A place in a program's source."""

from typing import NamedTuple


class Frame(NamedTuple):
    """Empty or 0 where unknown."""

    function: str
    file: str
    line: int
    defined_in: str = ""
    """The function's own source file. `file` can be that of a macro or a fragment."""
