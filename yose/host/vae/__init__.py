"""The mask-aware VAE."""
