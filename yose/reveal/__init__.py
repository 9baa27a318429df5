"""Reveal what an object hides from the frames that show it. What is in doubt is left to the model."""
