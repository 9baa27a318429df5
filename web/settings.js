// Fitting our graphs on a laptop's screen: advanced widgets fold away, and the templates' notes get larger type.
import { app } from "../../scripts/app.js";

app.registerExtension({
  name: "YOSE.Settings",
  loadedGraphNode(node) {
    const size = Number(node.properties?.yose_font_size);
    if (size) node.widgets?.[0]?.element?.style.setProperty("--comfy-textarea-font-size", `${size}px`);
  },
  nodeCreated(node) {
    const advanced = node.comfyClass?.startsWith("YOSE") && node.widgets?.filter((widget) => widget.options?.advanced);
    if (!advanced || advanced.length < 3) return;
    const defaults = advanced.map((widget) => widget.value);
    const unfold = (open) => {
      node.showAdvanced = open;
      advanced.forEach((widget) => (widget.hidden = !open));
      button.label = open ? "Fewer settings" : "More settings";
    };
    const button = node.addWidget("button", "More settings", null, () => {
      unfold(!node.showAdvanced);
      node.setSize([node.size[0], node.computeSize()[1]]);
    });
    button.serialize = button.options.serialize = false;
    unfold(false);
    node.setSize(node.computeSize());

    // What a workflow has changed or wired is never hidden.
    const configured = node.onConfigure;
    node.onConfigure = function (...values) {
      configured?.apply(this, values);
      const wired = (widget) => node.inputs.some((input) => input.widget?.name === widget.name && input.link != null);
      unfold(!!node.showAdvanced || advanced.some((widget, index) => widget.value !== defaults[index] || wired(widget)));
    };
  },
});
