"""YOSE: remove an object from a video by sending only masked tokens through a Wan DiT."""

VERSION = "1.1.0"
