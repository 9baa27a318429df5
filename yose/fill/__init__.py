"""Pixels before and after the model: prefill, holes, fusion, colour and grain."""
