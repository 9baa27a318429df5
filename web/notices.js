// Shows a run's notices on its node, and takes away those of the run before.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";

const WIDGET = "$$yose-notices";
const PICTURE = "$$canvas-image-preview";
const LINE_HEIGHT = 15;
const CHARACTER_WIDTH = 6.4;

function removeWidget(node, name) {
  const index = node.widgets?.findIndex((widget) => widget.name === name) ?? -1;
  if (index >= 0) node.widgets.splice(index, 1)[0].onRemove?.();
}

function panelOf(node) {
  const existing = node.widgets?.find((widget) => widget.name === WIDGET);
  if (existing) return existing.element;
  const panel = document.createElement("div");
  panel.className = "yose-notices";
  panel.style.cssText = `font: 12px/${LINE_HEIGHT}px sans-serif; color: var(--input-text); overflow-y: auto;`;
  const rows = (line) => Math.ceil((line.textContent.length * CHARACTER_WIDTH) / (node.size[0] - 30));
  const height = () => 16 + LINE_HEIGHT * [...panel.children].reduce((sum, line) => sum + rows(line), 0);
  const options = { serialize: false, getMinHeight: height, getMaxHeight: height, margin: 8 };
  node.addDOMWidget(WIDGET, "div", panel, options).serialize = false;
  return panel;
}

function show(node, lines) {
  if (!node || !lines?.length) return;
  const elements = lines.map(({ text, warning }) => {
    const element = document.createElement("div");
    element.textContent = text;
    if (warning) element.style.cssText = "background: #f5c242; color: #111; padding: 0 3px;";
    return element;
  });
  panelOf(node).replaceChildren(...elements);
  node.setSize([node.size[0], Math.max(node.size[1], node.computeSize()[1])]);
  node.setDirtyCanvas(true, true);
}

function clear(node) {
  removeWidget(node, WIDGET);
  if (node.comfyClass?.startsWith("YOSE") && node.comfyClass !== "YOSEPaintMask") {
    const key = node.graph.isRootGraph ? node.id : `${node.graph.id}:${node.id}`;
    delete app.nodeOutputs[key];
    delete app.nodePreviewImages[key];
    // Newer editors keep the last preview out of reach. They draw it again unless `node.preview` says that it was drawn.
    node.imgs = node.images = undefined;
    removeWidget(node, PICTURE);
    removeWidget(node, "video-preview");
    node.videoContainer = undefined;
  }
  node.subgraph?.nodes.forEach(clear);
}

// A node inside a subgraph has an id such as "12:3".
function find(id) {
  const steps = String(id).split(":");
  return steps.reduce((parent, step) => parent?.subgraph?.getNodeById(step), { subgraph: app.rootGraph });
}

app.registerExtension({
  name: "YOSE.Notices",
  setup() {
    api.addEventListener("execution_start", () => app.rootGraph.nodes.forEach(clear));
    api.addEventListener("yose.notices", ({ detail }) => show(find(detail.node), detail.lines));
    api.addEventListener("executed", ({ detail }) => show(find(detail.node), detail.output?.yose));
  },
});
