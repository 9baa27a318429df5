"""Train DiffSim from the command line: `python -m yose.train`, or `torchrun --nproc-per-node N -m yose.train`."""

import argparse
import dataclasses
import logging
from pathlib import Path

import torch
import torch.distributed as distributed

from .dit.diffsim import FORMS
from .host_path import add_host
from .training.examples import ExampleSettings
from .training.loop import TrainingSettings, world


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--comfyui", type=Path, required=True, help="a ComfyUI checkout")
    parser.add_argument("--model", type=Path, required=True, help="MiniMax-Remover or Wan 2.1 VACE, as safetensors")
    parser.add_argument("--vae", type=Path, required=True, help="the Wan 2.1 VAE, as safetensors")
    parser.add_argument("--clips", type=Path, required=True, help="a folder of ordinary clips")
    parser.add_argument("--output", type=Path, required=True, help="the .safetensors file to make")
    parser.add_argument("--form", choices=FORMS, default=FORMS[0], help="of DiffSim")
    parser.add_argument("--text-encoder", type=Path, help="VACE only: umT5-XXL, as safetensors")
    parser.add_argument("--prompt", default="", help="VACE only")
    parser.add_argument("--checkpoint-every", type=int, default=50, help="steps")
    for field in (*dataclasses.fields(TrainingSettings), *dataclasses.fields(ExampleSettings)):
        parser.add_argument(
            f"--{field.name.replace('_', '-')}", type=type(field.default), default=field.default, help=" "
        )
    args = parser.parse_args()
    if args.output.exists():
        parser.error(f"{args.output} exists already")
    if any(path and path.suffix != ".safetensors" for path in (args.model, args.vae, args.text_encoder, args.output)):
        parser.error("models and the output must be .safetensors files")
    if min(args.steps, args.batch, args.micro_batch, args.checkpoint_every, args.rate) <= 0:
        parser.error("--steps, --batch, --micro-batch, --checkpoint-every and --rate must be above 0")
    return args


def _run(args: argparse.Namespace) -> None:
    import comfy.sd

    from .host.models.families import family_of, load_model
    from .host.progress import Progress
    from .host.training.fitting import Training, save_trained, train
    from .host.vae.loading import load_vae

    model, positive = load_model(args.model), None
    if (family := family_of(model)).takes_prompt:
        if args.text_encoder is None:
            raise ValueError(f"{family.title} needs --text-encoder.")
        clip = comfy.sd.load_clip([str(args.text_encoder)], clip_type=comfy.sd.CLIPType.WAN)
        with torch.no_grad():
            positive = clip.encode_from_tokens_scheduled(clip.tokenize(args.prompt))
    settings = TrainingSettings(
        **{field.name: getattr(args, field.name) for field in dataclasses.fields(TrainingSettings)}
    )
    cutting = ExampleSettings(
        **{field.name: getattr(args, field.name) for field in dataclasses.fields(ExampleSettings)}
    )
    checkpoint = args.output.with_suffix(".checkpoint")
    training = Training(
        model, load_vae(args.vae), args.clips, settings, cutting, args.form, positive, checkpoint, args.checkpoint_every
    )
    diffsim, _ = train(training, Progress())
    if world()[0] == 0:
        save_trained(args.output, diffsim, training)
        checkpoint.unlink()
        logging.info("Saved %s", args.output)


def main() -> None:
    args, cuda = _arguments(), torch.cuda.is_available()
    if cuda and distributed.is_available():
        torch.cuda.set_device(distributed.get_node_local_rank(0))  # the host takes the current device as its own
    add_host(args.comfyui, [] if cuda or torch.backends.mps.is_available() else ["--cpu"])
    if distributed.is_available() and distributed.is_torchelastic_launched():
        distributed.init_process_group("nccl" if cuda else "gloo")
    logging.basicConfig(level=logging.WARNING if world()[0] else logging.INFO, format="%(message)s", force=True)
    try:
        _run(args)
    except (ValueError, FileNotFoundError) as error:
        raise SystemExit(str(error)) from error
    finally:
        if distributed.is_available() and distributed.is_initialized():
            distributed.destroy_process_group()


if __name__ == "__main__":
    main()
