"""The miniature is a yardstick only while it uses context."""

from devtools.evaluate import fill_psnr, prefill_psnr, shuffled
from miniature import files

SCENES = 6


def test_it_is_small():
    assert sum(path.stat().st_size for path in (files.DIT, files.VAE, files.DIFFSIM)) <= 10e6


def test_it_uses_context(mini):
    model, vae = mini["model"], mini["vae"]
    sparse = fill_psnr(model, vae, SCENES)
    assert sparse >= prefill_psnr(model, vae, SCENES) + 1
    assert sparse >= fill_psnr(shuffled(model), vae, SCENES) + 1
    assert sparse >= fill_psnr(model.parent, vae, SCENES) - 0.5
