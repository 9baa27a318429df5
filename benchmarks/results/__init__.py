"""How good the fill is."""
