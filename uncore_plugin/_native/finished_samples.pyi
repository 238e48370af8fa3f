class FinishedSamples:
    def by_thread(self, with_data: bool = False) -> list[tuple[int, bytes]]:
        """Each thread's number, and its samples in the order of time, as the journal has them."""
