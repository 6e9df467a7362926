// A form that writes a plan, shows what it would take, and queues it.

import { api, lab, mayOperate, when } from "./api.js";
import { cameras, swatches } from "./bench.js";
import { card, describe, duration, field, figure, fill, h, table } from "./dom.js";

const split = (text) => text.split(/[,;]/).map((part) => part.trim()).filter(Boolean);
const typed = (word) => (Number.isFinite(+word) ? +word : word);

export async function plan() {
  const scenes = await api("GET", "/v1/scenes");
  const input = (name, more = {}) => h("input", { name, ...more });
  const number = (name, value) => input(name, { type: "number", min: 1, value });
  const colors = new Set(["warm-white"]);
  const palette = swatches((name) => colors.has(name), (name) => write(colors.delete(name) || colors.add(name)));
  const all = () => write(lab.colors.forEach(({ name }) => colors.add(name)), palette.mark());
  const text = h("textarea", { rows: 15, spellcheck: "false", "aria-label": "Plan", oninput: () => changed() });
  const outcome = h(".stack");
  let key;

  const form = h(
    "form.card",
    { oninput: () => write(), onsubmit: (event) => event.preventDefault() },
    h("h1", "New run"),
    field("Name", input("name")),
    h(".row.spread", h("small", "Colours"), h("button.small", { type: "button", onclick: all }, "All 20")),
    palette,
    h(".fields", field("Brightness by", h("select", { name: "by" }, h("option", { value: "level" }, "level (%)"), h("option", "lux"))), field("Values", input("values", { value: "25, 50, 100" }))),
    h(".fields", field("Frames per step", number("frames", 10)), field("Repeats", number("repeats", 1)), field("Detectors", input("detectors", { value: "yolo11n" }))),
    h(".fields", field("Scene", h("select", { name: "scene" }, h("option", { value: "" }, "none"), scenes.map((each) => h("option", each.name)))), field("Camera", h("select", { name: "camera" }, h("option", { value: "" }, "all"), cameras().map((name) => h("option", name))))),
    h(".fields", field("Patches, placed by hand", input("patches", { placeholder: "none, noise-7cm, local-7cm" })), field("On the object", input("target", { placeholder: "cup" })), field("Placements", number("placements", 1))),
    h(".fields", field("Start at", input("start_at", { type: "time" })), field("Stop by", input("stop_by", { type: "time" }))),
  );

  function write() {
    const given = Object.fromEntries(new FormData(form));
    const some = (list) => (list.length ? list : undefined);
    const manual = some(split(given.patches)) && { patch: split(given.patches), target: some(split(given.target)) };
    const fields = {
      name: given.name,
      rig: lab.rigs?.length > 1 && lab.rig.name,
      scene: given.scene,
      manual,
      placements: manual && +given.placements,
      sweep: { color: colors.size === lab.colors.length ? "presets" : some([...colors]), [given.by]: some(split(given.values).map(typed)) },
      cameras: given.camera,
      frames: +given.frames,
      repeats: +given.repeats,
      detectors: some(split(given.detectors)),
      start_at: given.start_at,
      stop_by: given.stop_by,
    };
    // JSON is YAML, so whatever was typed stays text.
    const line = ([name, value]) =>
      value.constructor === Object && Object.values(value).some(Boolean)
        ? [`${name}:`, ...Object.entries(value).filter(([, each]) => each).map((entry) => `  ${line(entry)}`)].join("\n")
        : `${name}: ${Array.isArray(value) ? `[${value.map((each) => JSON.stringify(each)).join(", ")}]` : JSON.stringify(value)}`;
    text.value = Object.entries(fields).filter(([, value]) => value).map(line).join("\n");
    changed();
  }

  function changed() {
    key = crypto.getRandomValues(new Uint32Array(4)).join("-"); // Two taps on one plan make one run.
    fill(outcome);
  }

  const sending = (action) => async () => {
    fill(outcome, h("small", "Checking the plan and its detectors…"));
    await action().catch((error) => fill(outcome, h("p.error", error.message)));
  };
  const dryRun = sending(async () => fill(outcome, forecast(await api("POST", "/v1/runs?dry_run=true", text.value))));
  const submit = sending(async () => {
    await api("POST", "/v1/runs", text.value, { "Idempotency-Key": key });
    location.hash = "#/";
  });
  write();
  const buttons = h(".row", h("button", { onclick: dryRun }, "Dry run"), h("button.primary", { onclick: submit }, "Queue it"));
  const hint = h("small", "You can edit this, or paste any plan; the form overwrites it.");
  return h(".columns", form, card("Plan", text, hint, mayOperate() ? buttons : h("p.quiet", "Your token can only read."), outcome));
}

function forecast(dry) {
  const facts = [
    ["Starts", when(dry.starts_at)],
    ["Finishes", when(dry.finishes_at)],
    ["Held", describe(dry.held)],
    ["Uncorrected lux", dry.uncorrected.join(", ")],
    ...dry.unreachable.map((line) => ["Unreachable", line]),
    ...dry.prompts.map((prompt) => ["Needs a person", `${when(prompt.at)}: ${prompt.instruction}`]),
    ...dry.notes.map((line) => ["Note", line]),
  ];
  const disk = dry.disk_bytes >= 1e9 ? `${(dry.disk_bytes / 1e9).toFixed(1)} GB` : `${Math.ceil(dry.disk_bytes / 1e6)} MB`;
  const figures = h(".figures", figure(dry.steps, "steps"), dry.duration_s && figure(duration(dry.duration_s), "of capture"), figure(disk, "of disk"));
  return [figures, table([], facts.filter(([, value]) => value).map(([name, value]) => [h("small", name), value]))];
}
