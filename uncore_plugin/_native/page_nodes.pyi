from uncore_plugin._native.object_tracker import ObjectTracker

def sample_pages(
    tracker: ObjectTracker,
    pid: int,
    task: int,
    mappings: list[tuple[int, int, int, float]],
    phase: float,
    seconds: float,
) -> None:
    """Each mapping is a start, an end, how many pages to ask about, and its share in huge pages. Raises OSError.

    `task` is a live thread of the process. `phase`, from 0 to 1, varies the pages.
    Each weighs the bytes that it stands for, times `seconds`.
    """
