"""Where the miniature's files are. The folder has the layout of the host's `models` folder."""

from pathlib import Path

MODELS = Path(__file__).resolve().parent / "models"
DIT = MODELS / "diffusion_models" / "yose_miniature_test_model.safetensors"
VAE = MODELS / "vae" / "yose_miniature_test_vae.safetensors"
DIFFSIM = MODELS / "yose" / "yose_miniature_test_diffsim.safetensors"
