"""The nodes that read and write files."""
