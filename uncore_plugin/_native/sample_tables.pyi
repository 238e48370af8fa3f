class SampleTables:
    """Its owner takes the tables away from time to time, and puts empty ones in their place."""

    nodes: list[tuple[int, int]]
    """The stacks that are new: the caller's node or -1, and a frame. They are numbered from 0 as they come."""
    branches: dict[tuple[int, int, int], list[int]]
    """By source, target and whether it is a call or return: how often taken, judged and mispredicted."""
    instructions: dict[tuple[int, int, int], int]
    """Address samples by module, offset and address."""
    pages: dict[tuple[int, int], int]
    """Address samples by process and page."""

    def __init__(self, tasks: object, most_nodes: int) -> None: ...
    @property
    def shortened(self) -> int:
        """Stacks that lost their callers, as there were `most_nodes` already."""
