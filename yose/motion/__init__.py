"""One way to align two frames, and one estimate of the camera, for cuts, the planner and reveal."""
