"""One frame: its pixel format, its samples as RGB, and patches for it."""
