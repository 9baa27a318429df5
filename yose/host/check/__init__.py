"""YOSE Check: the pack against the dense model, on a user's own weights and card."""
