"""Finished results as plain data, which every view and the JSON are made from."""
