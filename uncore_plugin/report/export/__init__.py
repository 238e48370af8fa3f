"""CSV, Parquet, Perfetto, pandas and Arrow."""
