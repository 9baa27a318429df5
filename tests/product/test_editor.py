"""The templates in the real editor, on a laptop's screen. Screenshots are left in the server's folder."""

import itertools
import json
import os
import re
import subprocess
from importlib.metadata import version

import numpy as np
import pytest
import torch

from devtools.clips import write_clip
from devtools.editor import TEMPLATES, api_form, chromium, editor, load
from devtools.host import ROOT, host_dir
from devtools.server import MINIATURE
from miniature import files
from served import RELEASE, SHAPE, SMALLER, released, saved_shape
from yose.video.file import VideoFile

HOST_EDITOR = re.search(r"comfyui-frontend-package==(\S+)", (host_dir() / "requirements.txt").read_text())[1]
NEWER_EDITOR = version("comfyui-frontend-package") != HOST_EDITOR
SEEDED = {"unet_name": "seeded_vace.safetensors", "diffsim": "auto", "steps": 4}
TRAINING = {"steps": 8, "batch": 2, "examples": 2, "frames": 5, "width": 64, "height": 64}
LEAST_TEXT = 8.4  # pixels. Under 8 the editor draws none
# The prompts come from a node that needs no text encoder.
PREPARE = """([settings, files]) => {
    for (const widget of app.graph.nodes.flatMap(node => node.widgets ?? [])) {
        if (widget.name in settings) widget.value = settings[widget.name];
        if (widget.value in files) widget.callback(widget.value = files[widget.value]);
    }
    const submit = window.submit ??= app.api.queuePrompt;
    app.api.queuePrompt = (number, data, options) => {
        for (const node of Object.values(data.output)) {
            delete node.inputs['video-preview'];  // there once a video has loaded, and the host would cache by it
            if (node.class_type === 'CLIPTextEncode')
                Object.assign(node, {class_type: 'SeededPrompt', inputs: {text: node.inputs.text}});
        }
        return submit.call(app.api, number, data, options);
    };
}"""
QUEUE = """() => new Promise((resolve, reject) => {
    app.api.addEventListener('execution_success', event => resolve(event.detail.prompt_id), {once: true});
    app.api.addEventListener('execution_error', event => resolve(event.detail.exception_message), {once: true});
    setTimeout(() => reject('the run did not end'), 180000);
    app.queuePrompt(0);
})"""
BOXES = """() => app.graph.nodes.map(node => {
    const [x, y, width, height] = node.boundingRect, {scale, offset} = app.canvas.ds;
    return [node.title, ...[x + offset[0], y + offset[1], width, height].map(value => value * scale)];
})"""
CLICK = """([title, name]) => app.graph.nodes.find(node => node.title === title)
    .widgets.find(w => w.name === name).callback()"""
# Newer editors first offer to download the template's models.
OPENED = """note => {
    [...document.querySelectorAll('[role=dialog] button')].find(button => button.innerText === 'Just open')?.click();
    return app.graph.nodes.some(node => node.widgets?.[0]?.value === note);
}"""
PICTURES = "() => app.graph.nodes.filter(node => node.type.startsWith('YOSERemove') && node.imgs?.length).length"


@pytest.fixture(scope="module")
def page(url):
    if chromium() is None and not os.environ.get("CI"):
        pytest.skip("Chromium is not on PATH")
    with editor(url) as page:
        yield page


def open_template(page, name, **settings):
    page.evaluate("graph => app.loadGraphData(graph)", json.loads((ROOT / "workflows" / f"{name}.json").read_text()))
    page.evaluate(PREPARE, [MINIATURE | {"steps": 2} | settings, SMALLER])


def run(page, **settings):
    """The job's id, or its error."""
    page.evaluate(PREPARE, [settings, {}])
    result = page.evaluate(QUEUE)
    page.wait_for_timeout(900)
    return result


def notices(page):
    return page.locator(".yose-notices > div").all_inner_texts()


def outputs(page, url, job):
    return page.request.get(f"{url}/history/{job}").json()[job]["outputs"]


def assert_readable(page):
    assert 14 * page.evaluate("app.canvas.ds.scale") >= LEAST_TEXT
    boxes = page.evaluate(BOXES)
    assert [title for title, x, y, w, h in boxes if min(x, y) < 0 or x + w > 1366 or y + h > 768] == []
    for (first, x, y, w, h), (second, left, top, width, height) in itertools.combinations(boxes, 2):
        apart = max(x - left - width, left - x - w, y - top - height, top - y - h)
        assert apart >= 0, f"{first} and {second} overlap"
    assert page.evaluate(
        "[...document.querySelectorAll('.yose-notices')].every(e => e.scrollHeight <= e.clientHeight + 2)"
    )


@pytest.mark.parametrize("template", TEMPLATES, ids=lambda path: path.stem)
def test_a_template_opens_from_the_browser_and_runs(template, page, url, base):
    page.get_by_role("button", name="Templates").first.click()
    card = page.get_by_test_id(f"template-workflow-{template.stem}")
    card.scroll_into_view_if_needed()  # thumbnails load lazily
    page.wait_for_function("image => image.naturalWidth > 0", arg=card.locator("img").first.element_handle())
    card.click()
    stored = json.loads(template.read_text())["nodes"]
    note = next(node["widgets_values"][0] for node in stored if node["type"] == "MarkdownNote")
    page.wait_for_function(OPENED, arg=note)
    assert page.evaluate("app.graph.nodes.filter(node => !LiteGraph.registered_node_types[node.type]).length") == 0
    opened = {node["id"]: node for node in page.evaluate("JSON.parse(JSON.stringify(app.graph.serialize().nodes))")}
    for node in stored:
        if node["type"].startswith("YOSE"):
            assert opened[node["id"]].get("widgets_values", []) == node.get("widgets_values", [])
    assert api_form(page) == json.loads((template.parent / "api" / template.name).read_text()), "run dev.py workflows"

    if template.stem != "remove_by_text_prompt":  # which needs SAM3
        own = TRAINING if template.stem == "train_diffsim" else SEEDED if "UNETLoader" in str(stored) else {"steps": 2}
        page.evaluate(PREPARE, [MINIATURE | own, {} if template.stem == "remove_from_still" else SMALLER])
        results = outputs(page, url, run(page))
        assert notices(page)
        if template.stem == "train_diffsim":
            assert (base / "models/yose/diffsim_00001.safetensors").stat().st_size > files.DIFFSIM.stat().st_size / 2
        elif template.stem == "check":
            assert "YOSE Check: PASS" in str(results)
        else:
            assert saved_shape(base, results) == ((1, 352, 640) if template.stem == "remove_from_still" else SHAPE)
    page.screenshot(path=base / f"{template.stem}.png")
    assert_readable(page)


@pytest.mark.xfail(NEWER_EDITOR, reason="On newer editors the button does not open the mask editor on the frame")
@pytest.mark.parametrize("tool", [0, 1], ids=["mask pen", "paintbrush"])
def test_a_logo_is_painted_on_a_frame_of_the_clip(tool, page, url, base):
    open_template(page, "remove_logo", frame=12, image="missing.png")
    page.evaluate(CLICK, ["Mask", "Paint on this frame"])
    picture = page.locator(".mask-editor-dialog canvas").first
    opened = "() => document.querySelector('.mask-editor-dialog canvas')?.width === 160"
    page.wait_for_function(opened, timeout=10_000 if NEWER_EDITOR else 90_000)
    page.wait_for_timeout(1000)
    assert picture.evaluate("c => c.getContext('2d').getImageData(130, 42, 1, 1).data[0]") > 200  # frame 12's object
    page.locator(".maskEditor_toolPanelContainer").nth(tool).click()
    box = picture.bounding_box()
    page.mouse.move(box["x"] + 0.78 * box["width"], box["y"] + 0.47 * box["height"])
    page.mouse.down()
    page.mouse.move(box["x"] + 0.86 * box["width"], box["y"] + 0.47 * box["height"], steps=6)
    page.mouse.up()
    page.wait_for_timeout(500)
    page.screenshot(path=base / f"painting_{tool}.png")
    page.locator(".mask-editor-dialog").get_by_role("button", name="Save").click()
    page.locator(".mask-editor-dialog").wait_for(state="detached")
    results = outputs(page, url, run(page))
    page.screenshot(path=base / f"painted_{tool}.png")
    assert 1 < float(str(results).split("The mask covers ")[1].split("%")[0]) < 25
    saved = next(file for output in results.values() for file in output.get("images", []) if file["type"] == "output")
    before, after = (
        list(VideoFile(str(path)).rgb())[12].astype(int)
        for path in (base / "input/clip.mp4", base / "output/video" / saved["filename"])
    )
    assert np.abs(before - after)[40:50, 126:136].mean() > 30 > 10 * np.abs(before - after)[:, :80].mean()


def test_no_run_shows_an_earlier_ones_state_and_a_cached_one_shows_its_own(page, url, base):
    open_template(page, "remove_with_mask_video", reveal=False, seed=77)
    run(page)
    assert page.evaluate(PICTURES) == 1
    assert any(line.startswith("Sparse: 2 of 2 steps") for line in notices(page))
    assert "frames" in run(page, frames="nonsense")
    assert (notices(page), page.evaluate(PICTURES)) == ([], 0)
    write_clip(base / "input" / "black.mp4", torch.zeros(SHAPE))
    page.evaluate(PREPARE, [{"frames": ""}, {"mask.mp4": "black.mp4"}])
    run(page)
    assert "The object must be white" in notices(page)[0]
    assert page.evaluate(PICTURES) == 0
    graph, before = page.evaluate("JSON.parse(JSON.stringify(app.graph.serialize()))"), notices(page)
    page.screenshot(path=base / "empty.png")
    load(page, url)
    page.evaluate("graph => app.loadGraphData(graph)", graph)
    run(page)
    assert notices(page) == before


def test_advanced_settings_fold_away_unless_a_workflow_uses_them(page):
    shown = "() => app.graph.nodes.flatMap(node => node.widgets ?? []).some(w => w.name === 'invert' && !w.hidden)"
    open_template(page, "remove_with_mask_video", invert=True)
    assert not page.evaluate(shown)
    page.evaluate("() => app.loadGraphData(JSON.parse(JSON.stringify(app.graph.serialize())))")
    assert page.evaluate(shown)
    page.evaluate(CLICK, ["YOSE Remove Object from Video", "More settings"])
    assert not page.evaluate(shown)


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
