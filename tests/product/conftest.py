import shutil

import numpy as np
import pytest
from PIL import Image
from safetensors.torch import save_file

from devtools.clips import write_clip
from devtools.host import ROOT
from devtools.seeded import vace_file
from devtools.server import install_pack, serve
from golden.seeded_svor import lora
from miniature.scenes import with_object
from served import CLEAN, MASK


@pytest.fixture(scope="session")
def base(tmp_path_factory):
    base = tmp_path_factory.mktemp("server")
    install_pack(base)
    shutil.copytree(ROOT / "tests" / "probe_nodes", base / "custom_nodes" / "probe_nodes")
    for folder in ("input/clips", "models/diffusion_models", "models/loras"):
        (base / folder).mkdir(parents=True)
    shutil.copy(vace_file(128, 128, 2), base / "models" / "diffusion_models")
    for stage in (1, 2):
        save_file(lora(stage, 128, 128, 2, 1), base / "models" / "loras" / f"remove_model_stage{stage}.safetensors")
    clip = write_clip(base / "input" / "clip.mp4", with_object(CLEAN, MASK > 0), 24, "yuv420p")
    shutil.copy(clip, base / "input" / "clips")
    write_clip(base / "input" / "mask.mp4", MASK)
    still = (255 * MASK[0]).byte().numpy()
    Image.fromarray(np.dstack([still, still, still, 255 - still])).save(base / "input" / "mask.png")  # as painted
    return base


@pytest.fixture(scope="session")
def url(base):
    with serve(base, options=["--preview-method", "latent2rgb"]) as address:
        yield address
