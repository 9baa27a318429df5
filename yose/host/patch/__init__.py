"""Making a host model sparse."""
