"""Reading footage, and the fill that is laid over it."""
