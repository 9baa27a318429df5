"""The host's VIDEO type, in and out, and its output folder."""
