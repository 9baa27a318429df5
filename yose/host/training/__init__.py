"""Training DiffSim through a host model."""
