"""What a recording takes its chunks from."""
