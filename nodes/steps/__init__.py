"""The step-by-step nodes."""
