"""Nodes that only the tests install."""

import torch


class SeededPrompt:
    """Stands where a workflow has CLIPTextEncode, whose umT5 weights are 7 GB."""

    RETURN_TYPES, FUNCTION, CATEGORY = ("CONDITIONING",), "run", "test"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"text": ("STRING", {})}}

    def run(self, text):
        return ([[torch.randn(1, 8, 4096, generator=torch.Generator().manual_seed(len(text))), {}]],)


class Untouched:
    """Reports whether a result equals its input outside the matte, and differs inside it."""

    RETURN_TYPES, FUNCTION, CATEGORY, OUTPUT_NODE = (), "run", "test", True

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"before": ("IMAGE",), "after": ("IMAGE",), "matte": ("MASK",)}}

    def run(self, before, after, matte):
        changed = (before != after).any(-1)
        return {
            "ui": {"outside": [int(changed[matte == 0].sum())], "inside": [float(changed[matte == 1].float().mean())]}
        }


NODE_CLASS_MAPPINGS = {"SeededPrompt": SeededPrompt, "Untouched": Untouched}
