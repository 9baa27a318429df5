"""Training DiffSim, apart from the host."""
