"""The DiT and the VAE by themselves."""
