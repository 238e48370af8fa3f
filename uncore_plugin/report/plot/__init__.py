"""PNG and SVG."""
