"""A real ComfyUI server: the shipped workflows through the HTTP API, and the templates in the real editor."""

import asyncio
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image

from client import remove_object
from devtools.clips import folder_frames, write_clip
from devtools.editor import TEMPLATES, api_form, chromium, editor
from devtools.host import ROOT
from devtools.seeded import vace_file
from devtools.server import MINIATURE, install_pack, serve
from miniature import files
from miniature.scenes import HELD_OUT_SEEDS, scene, with_object
from support import square
from yose.video.file import VideoFile

SHAPE = (13, 96, 160)
SETTINGS = [f"--set={name}={value}" for name, value in MINIATURE.items()]
RELEASE = "471977d"  # whose workflows must open in every later one
NEEDS_OTHER_MODELS = {"remove_by_text_prompt", "vace", "vace_drop_in"}


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    base = tmp_path_factory.mktemp("server")
    install_pack(base)
    shutil.copytree(ROOT / "tests" / "probe_nodes", base / "custom_nodes" / "probe_nodes")
    for folder in ("input/clips", "models/diffusion_models"):
        (base / folder).mkdir(parents=True)
    shutil.copy(vace_file(128, 128, 2), base / "models" / "diffusion_models")
    mask = square(*SHAPE, 36, 14, 18, speed=9)
    clip = write_clip(
        base / "input" / "clip.mp4", with_object(scene(HELD_OUT_SEEDS + 2, *SHAPE), mask > 0), 24, "yuv420p"
    )
    shutil.copy(clip, base / "input" / "clips")
    write_clip(base / "input" / "mask.mp4", mask)
    still = (255 * mask[0]).byte().numpy()
    Image.fromarray(np.dstack([still, still, still, 255 - still])).save(base / "input" / "mask.png")  # as painted
    return base


@pytest.fixture(scope="module")
def url(base):
    with serve(base, options=["--preview-method", "latent2rgb"]) as address:
        yield address


def workflow(name, **settings):
    prompt = json.loads((ROOT / "workflows" / "api" / f"{name}.json").read_text())
    for node in prompt.values():
        node["inputs"] |= {key: value for key, value in (MINIATURE | settings).items() if key in node["inputs"]}
    return prompt


def find(prompt, class_type):
    return next(key for key, node in prompt.items() if node["class_type"] == class_type)


def with_session(url, work):
    async def run():
        async with remove_object.connect(url) as session:
            return await work(session)

    return asyncio.run(run())


def submit(url, prompt):
    return with_session(url, lambda session: remove_object.run(session, prompt))


def saved_shape(base, outputs):
    saved = next(file for output in outputs.values() for file in output.get("images", []) if file["type"] == "output")
    return VideoFile(str(base / "output" / saved["subfolder"] / saved["filename"])).facts.shape


def watch(url, prompt, on_event=None):
    """Every websocket message of one run."""

    async def run(session):
        events = []
        async with session.ws_connect("/ws", params={"clientId": "watcher"}) as socket:
            await session.post("/prompt", json={"prompt": prompt, "client_id": "watcher"}, raise_for_status=True)
            async for message in socket:
                events.append(
                    message.json() if isinstance(message.data, str) else {"type": "bytes", "data": message.data}
                )
                if on_event:
                    await on_event(session, events[-1])
                if events[-1]["type"] in ("execution_success", "execution_error", "execution_interrupted"):
                    return events

    return with_session(url, run)


def test_every_node_has_tooltips_and_a_help_page(url):
    async def fetch(session):
        nodes = {k: v for k, v in (await (await session.get("/object_info")).json()).items() if k.startswith("YOSE")}
        return nodes, [(await session.get(f"/extensions/ComfyUI-YOSE/docs/{name}.md")).status for name in nodes]

    nodes, statuses = with_session(url, fetch)
    assert statuses == [200] * 15
    for name, node in nodes.items():
        inputs, page = (
            node["input"]["required"] | node["input"].get("optional", {}),
            ROOT / "web" / "docs" / f"{name}.md",
        )
        assert all(options.get("tooltip") for _, options in inputs.values()), name
        assert all(node["output_tooltips"]), name
        assert [key for key in inputs if f"`{key}`" not in page.read_text()] == [], name


def test_a_prompt_with_only_the_required_inputs_runs(url, base):
    prompt = workflow("remove_from_frames")
    for node in prompt.values():
        for name in ("threshold", "invert", "feather", "working_size", "grain", "dense_steps"):
            node["inputs"].pop(name, None)
    assert saved_shape(base, submit(url, prompt)) == SHAPE


@pytest.mark.parametrize("name", ["vace", "vace_drop_in"])
def test_the_vace_workflows_run(name, url, base):
    prompt = workflow(name, unet_name="seeded_vace.safetensors", diffsim="auto")
    del prompt[find(prompt, "CLIPLoader")]
    for node in prompt.values():
        if node["class_type"] == "CLIPTextEncode":
            node |= {"class_type": "SeededPrompt", "inputs": {"text": node["inputs"]["text"]}}
        if node["class_type"] == "WanVaceToVideo":
            node["inputs"] |= {"height": SHAPE[1], "width": SHAPE[2]}
    start = len((base / "host.log").read_text())
    assert saved_shape(base, submit(url, prompt)) == SHAPE
    assert "Running dense" not in (base / "host.log").read_text()[start:]


def test_a_new_seed_reruns_only_sampling_and_decoding(url):
    submit(url, workflow("step_by_step", seed=1))
    prompt = workflow("step_by_step", seed=2)
    ran = {
        prompt[e["data"]["node"]]["class_type"]
        for e in watch(url, prompt)
        if e["type"] == "executing" and e["data"]["node"]
    }
    assert {name for name in ran if name.startswith("YOSE")} == {"YOSESampler", "YOSEBoundaryFusion"}


def test_one_progress_bar_with_previews_and_a_line(url):
    prompt = workflow("remove_with_mask_video", seed=3, reveal=False)
    events = watch(url, prompt)
    bar = [e["data"] for e in events if e["type"] == "progress"]
    assert {(step["node"], step["max"]) for step in bar} == {(find(prompt, "YOSERemoveVideo"), 1000)}
    assert [step["value"] for step in bar] == sorted(step["value"] for step in bar)
    assert bar[-1]["value"] == 1000
    binary = [e["data"] for e in events if e["type"] == "bytes"]
    assert any(b"JFIF" in data for data in binary)
    assert any(b"Plan: 1 window" in data and b"decode" in data for data in binary)


def test_cancel_stops_the_job_and_the_next_one_runs(url, base):
    async def cancel(session, event):
        if event["type"] == "progress" and event["data"]["value"] > 350:
            await session.post("/interrupt")

    assert (
        watch(url, workflow("remove_with_mask_video", steps=1000, reveal=False), cancel)[-1]["type"]
        == "execution_interrupted"
    )
    assert not list((base / "temp").rglob("*.part"))
    assert saved_shape(base, submit(url, workflow("remove_with_mask_video", seed=4))) == SHAPE


def test_prompts_leave_no_copies_behind(url, base):
    for seed in range(4):
        submit(url, workflow("remove_with_mask_video", seed=100 + seed, steps=1))
    submit(url, workflow("deliver_master", seed=100, steps=1))
    assert not list((base / "temp").rglob("*.mp4"))


def test_a_bad_name_is_refused_when_the_prompt_is_queued(url):
    with pytest.raises(SystemExit, match="filename_prefix.*inside"):
        submit(url, workflow("deliver_master", filename_prefix="../elsewhere"))


def released(path):
    return json.loads(
        subprocess.run(["git", "show", f"{RELEASE}:{path}"], cwd=ROOT, capture_output=True, check=True).stdout
    )


@pytest.mark.parametrize("name", ["remove_with_mask_video", "remove_from_frames", "remove_logo", "step_by_step"])
def test_a_released_prompt_runs(name, url, base):
    prompt = released(f"workflows/api/{name}.json")
    for node in prompt.values():
        node["inputs"] |= {key: value for key, value in (MINIATURE | {"steps": 1}).items() if key in node["inputs"]}
    assert saved_shape(base, submit(url, prompt)) == SHAPE


def client(url, *arguments):
    command = [sys.executable, ROOT / "client" / "remove_object.py", *arguments, "--server", url]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize("mask", ["mask.mp4", "mask.png"])
def test_the_client_saves_a_result(mask, url, base, tmp_path):
    clip = shutil.copy(base / "input" / "clip.mp4", tmp_path / "my clip (é).mp4")
    run = client(url, clip, base / "input" / mask, tmp_path / "out.mp4", *SETTINGS)
    assert run.returncode == 0, run.stderr
    assert "100%" in run.stderr
    assert "The mask covers 2.1%" in run.stderr
    assert VideoFile(str(tmp_path / "out.mp4")).facts.shape == SHAPE


def test_the_client_fails_with_the_nodes_message(url, base, tmp_path):
    short = write_clip(tmp_path / "mask.mp4", square(5, *SHAPE[1:], 0, 0, 9))
    for settings, message in (
        (SETTINGS, "YOSERemoveVideo: The clip has 13 frames but the mask has 5"),
        ([], "unet_name"),
    ):
        run = client(url, base / "input" / "clip.mp4", short, tmp_path / "out.mp4", *settings)
        assert run.returncode == 1
        assert message in run.stderr
        assert not (tmp_path / "out.mp4").exists()


def footage_files(footage, name, folder):
    if name == "bmx-trees":
        masks = (frame.amax(-1) for frame in folder_frames(footage / name / "masks"))
        return write_clip(folder / "bmx.mp4", folder_frames(footage / name / "frames")), write_clip(
            folder / "m.mp4", masks
        )
    return footage / name / "video.mp4", footage / name / "mask.mp4"


@pytest.mark.parametrize("name", ["bmx-trees", "tennis-480p"])
def test_footage_is_bit_identical_outside_the_matte(name, footage, url, base, tmp_path):
    (clip, mask), prompt = footage_files(footage, name, tmp_path), workflow("remove_from_frames", steps=1)
    node = find(prompt, "YOSERemove")
    links = {"before": prompt[node]["inputs"]["images"], "after": [node, 0], "matte": [node, 1]}
    prompt["check"] = {"class_type": "Untouched", "inputs": links, "_meta": {"title": "Check"}}
    for path, title in ((clip, "Clip"), (mask, "Mask")):
        with_session(url, lambda session, path=path, title=title: remove_object.upload(session, path, prompt, title))
    outputs = submit(url, prompt)
    assert outputs["check"]["outside"] == [0]
    assert outputs["check"]["inside"][0] > 0.99
    assert saved_shape(base, outputs) == VideoFile(str(clip)).facts.shape


@pytest.mark.parametrize("name", ["void-BigBen", "void-ducky-float", "void-moving_ball"])
def test_footage_streams_through_the_client(name, footage, url, tmp_path):
    from comfy_api.latest import InputImpl

    (clip, mask), result = footage_files(footage, name, tmp_path), tmp_path / "out.mp4"
    quick = ["--set=invert=true", "--set=threshold=0.63", "--set=steps=1", "--set=working_size=160"]
    run = client(url, clip, mask, result, *SETTINGS, *quick)
    assert run.returncode == 0, run.stderr
    assert VideoFile(str(result)).facts.shape == VideoFile(str(clip)).facts.shape
    if name == "void-ducky-float":
        sounds = [InputImpl.VideoFromFile(str(path), duration=1).get_components().audio for path in (clip, result)]
        assert torch.equal(sounds[0]["waveform"], sounds[1]["waveform"])


@pytest.fixture(scope="module")
def page(url):
    if chromium() is None and not os.environ.get("CI"):
        pytest.skip("Chromium is not on PATH")
    with editor(url) as page:
        yield page


SET_WIDGETS = """settings => app.graph.nodes.flatMap(node => node.widgets ?? [])
    .filter(widget => widget.name in settings).forEach(widget => widget.value = settings[widget.name])"""
QUEUE = """() => new Promise((resolve, reject) => {
    app.api.addEventListener('execution_success', event => resolve(event.detail.prompt_id), {once: true});
    app.api.addEventListener('execution_error', event => reject(event.detail.exception_message), {once: true});
    setTimeout(() => reject('the run did not end'), 120000);
    app.queuePrompt(0);
})"""


@pytest.mark.parametrize("template", TEMPLATES, ids=lambda path: path.stem)
def test_a_template_opens_from_the_browser_and_runs(template, page, url, base):
    page.get_by_role("button", name="Templates").first.click()
    card = page.get_by_test_id(f"template-workflow-{template.stem}")
    card.scroll_into_view_if_needed()  # thumbnails load lazily
    page.wait_for_function("image => image.naturalWidth > 0", arg=card.locator("img").first.element_handle())
    card.click()
    stored = json.loads(template.read_text())["nodes"]
    note = next(node["widgets_values"][0] for node in stored if node["type"] == "MarkdownNote")
    page.wait_for_function("note => app.graph.nodes.some(node => node.widgets?.[0]?.value === note)", arg=note)
    assert page.evaluate("app.graph.nodes.filter(node => !LiteGraph.registered_node_types[node.type]).length") == 0
    opened = {node["id"]: node for node in page.evaluate("JSON.parse(JSON.stringify(app.graph.serialize().nodes))")}
    for node in stored:
        if node["type"].startswith("YOSE"):
            assert opened[node["id"]].get("widgets_values", []) == node.get("widgets_values", [])
    assert api_form(page) == json.loads((template.parent / "api" / template.name).read_text()), "run dev.py workflows"

    if template.stem not in NEEDS_OTHER_MODELS:
        training = {"steps": 8, "batch": 2, "examples": 2, "frames": 5, "width": 64, "height": 64}
        page.evaluate(SET_WIDGETS, MINIATURE | (training if template.stem == "train_diffsim" else {}))
        job = page.evaluate(QUEUE)
        page.wait_for_timeout(1500)
        if template.stem == "train_diffsim":
            assert (
                base / "models" / "yose" / "diffsim_00001.safetensors"
            ).stat().st_size > files.DIFFSIM.stat().st_size / 2
        elif template.stem == "check":
            assert "YOSE Check: PASS" in str(page.request.get(f"{url}/history/{job}").json()[job]["outputs"])
        else:
            assert saved_shape(base, page.request.get(f"{url}/history/{job}").json()[job]["outputs"]) == SHAPE
    page.screenshot(path=base / f"{template.stem}.png")


def test_released_templates_open_with_the_same_settings_and_links(page):
    listing = subprocess.run(
        ["git", "ls-tree", "--name-only", f"{RELEASE}:workflows/api"], cwd=ROOT, capture_output=True, text=True
    )
    assert len(listing.stdout.split()) == 8
    for name in listing.stdout.split():
        page.evaluate("graph => app.loadGraphData(graph)", released(f"workflows/{name}"))
        opened = api_form(page)
        for key, node in released(f"workflows/api/{name}").items():
            assert {field: opened[key]["inputs"][field] for field in node["inputs"]} == node["inputs"]
