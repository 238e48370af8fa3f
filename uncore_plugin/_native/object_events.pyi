from uncore_plugin._native.object_tracker import ObjectTracker

class ObjectEvents:
    def __init__(self, tracker: ObjectTracker) -> None: ...
    def add(self, pieces: list[bytes]) -> None:
        """`ProcessRings.object_pieces`, for the next batch."""
