"""From a user's mask to a matte, and from that to the cells and tokens of one pass."""
