"""The time of whole jobs, through the nodes."""
