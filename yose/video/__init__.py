"""Clips in memory and in files."""
