// The button of YOSE Paint Mask: run that node alone to fetch the chosen frame, and open the mask editor on it.
import { app, ComfyApp } from "../../scripts/app.js";

const NOTHING = "none";

function executionId(node, graph = app.rootGraph) {
  if (node.graph === graph) return String(node.id);
  for (const parent of graph.nodes.filter((other) => other.subgraph)) {
    const inner = executionId(node, parent.subgraph);
    if (inner) return `${parent.id}:${inner}`;
  }
}

// The editor paints on the file that the `image` widget names, and puts what it saves there.
function openEditor(node, image, frame) {
  const before = image.value;
  const blank = `${frame.filename} [${frame.type}]`;
  image.value = blank;
  node.images = [frame];
  node.previewMediaType = "image";
  ComfyApp.clipspace_return_node = node;
  ComfyApp.open_maskeditor();
  const watch = setInterval(() => {
    if (document.querySelector(".mask-editor-dialog")) return;
    clearInterval(watch);
    if (image.value === blank) image.value = before; // it was closed without saving
  }, 700);
}

app.registerExtension({
  name: "YOSE.Paint",
  nodeCreated(node) {
    if (node.comfyClass !== "YOSEPaintMask") return;
    const image = node.widgets.find((widget) => widget.name === "image");
    let waiting = false;
    const button = node.addWidget("button", "Paint on this frame", null, async () => {
      if (node.inputs.find((input) => input.name === "clip").link == null) {
        app.extensionManager.toast.add({ severity: "warn", summary: "Connect a clip to paint on.", life: 5000 });
        return;
      }
      const before = image.value;
      waiting = true;
      image.value = NOTHING; // a missing or wrong picture must not stop this run
      await app.queuePrompt(0, 1, [executionId(node)]).finally(() => (image.value = before));
    });
    button.serialize = button.options.serialize = false;
    const executed = node.onExecuted;
    node.onExecuted = function (output) {
      executed?.call(this, output);
      if (waiting && output?.yose_frame) setTimeout(() => openEditor(node, image, output.yose_frame[0]), 200);
      waiting = false;
    };
  },
});
