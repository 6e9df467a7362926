// The list of scenes, and an editor in which boxes are drawn on a camera's picture.

import { api, mayOperate, query, request, rigPath, when } from "./api.js";
import { cameras } from "./bench.js";
import { box, card, field, fill, h, table, toast } from "./dom.js";

export async function scenes() {
  const name = h("input", { required: true, placeholder: "desk", "aria-label": "A new scene's name", style: { maxWidth: "12rem" } });
  function create(event) {
    event.preventDefault();
    location.hash = `#/scene/${encodeURIComponent(name.value.trim())}`;
  }
  const row = (each) => [
    h("a", { href: `#/scene/${encodeURIComponent(each.name)}` }, each.name),
    each.version,
    [...new Set(Object.values(each.content.cameras).flatMap((view) => view.objects.map((object) => object.name)))].join(", "),
    `${when(each.created_at)}, ${each.created_by}`,
  ];
  const all = await api("GET", "/v1/scenes");
  const top = h(".row.spread", h("h1", "Scenes"), mayOperate() && h("form.row", { onsubmit: create }, name, h("button", "New scene")));
  return card(null, top, all.length ? table(["Scene", "Version", "Objects", "Saved"], all.map(row)) : h("p.quiet", "A scene names the objects in front of the cameras, so that a miss can count as zero."));
}

export async function scene(_, name) {
  const path = `/v1/scenes/${encodeURIComponent(name)}`;
  const saved = await api("GET", path).catch((error) => (error.status === 404 ? null : Promise.reject(error)));
  const content = saved?.content ?? { cameras: {}, ignore: [] };
  const choice = h("select", { onchange: show }, [...new Set([...cameras(), ...Object.keys(content.cameras)])].map((each) => h("option", each)));
  const mode = h("select", h("option", { value: "box" }, "an object's box"), h("option", { value: "place" }, "a place for a patch"));
  const scale = h("input", { type: "number", step: "any", min: 0, oninput: () => (view().pixels_per_cm = +scale.value || null) });
  const ignore = h("input", { value: content.ignore.join(", "), placeholder: "dining table" });
  const [image, overlay, list, heading] = [h("img", { alt: "", draggable: "false" }), h("svg"), h("div"), h("h1", saved ? `${name}@${saved.version}` : name)];
  const view = () => (content.cameras[choice.value] ??= { objects: [], places: {} });

  /** The boxes are drawn on a stored picture, by which labd later finds them again if the camera is nudged. */
  async function photograph() {
    const own = view();
    const picture = await (await request("GET", rigPath(`/cameras/${choice.value}/image`))).blob();
    const { width, height } = await createImageBitmap(picture);
    const asset = await api("POST", `/v1/assets?${query({ name: `scene ${choice.value}` })}`, picture);
    Object.assign(own, { picture: asset.id, size: [width, height] });
    await show();
  }

  async function show() {
    const own = view();
    if (!own.size && mayOperate()) return photograph();
    if (own.picture) image.src = `/v1/assets/${own.picture}/file`;
    else image.removeAttribute("src");
    image.style.aspectRatio = own.size?.join(" / ");
    scale.value = own.pixels_per_cm ?? "";
    redraw();
    tabulate();
  }

  function redraw() {
    const { size = [1, 1], objects, places } = view();
    overlay.setAttribute("viewBox", `0 0 ${size[0]} ${size[1]}`);
    const mark = size[0] / 200;
    fill(
      overlay,
      objects.map((each) => box(each.box, each.name || each.class, "true", size[0])),
      Object.entries(places).map(([label, [x, y]]) => box([x - mark, y - mark, x + mark, y + mark], `\u2003${label}`, "found", size[0])),
    );
  }

  function tabulate() {
    const { objects, places } = view();
    const text = (each, key) => h("input", { value: each[key], "aria-label": key, oninput: ({ target }) => redraw((each[key] = target.value || null)) });
    const remove = (action) => h("button.small", { "aria-label": "Remove", onclick: () => [action(), redraw(), tabulate()] }, "✕");
    const rows = objects.map((each, index) => [text(each, "class"), text(each, "name"), remove(() => objects.splice(index, 1))]);
    rows.push(...Object.keys(places).map((label) => [h("small", "place"), label, remove(() => delete places[label])]));
    fill(list, rows.length ? table(["Class", "Name", ""], rows) : h("p.quiet", "Drag across an object to draw its box."));
  }

  function point(event) {
    const bounds = overlay.getBoundingClientRect();
    const shares = [(event.clientX - bounds.left) / bounds.width, (event.clientY - bounds.top) / bounds.height];
    return shares.map((share, axis) => Math.round(Math.min(1, Math.max(0, share)) * view().size[axis]));
  }

  let drag;
  function press(event) {
    const [at, { objects, places, size }] = [point(event), view()];
    if (mode.value === "place") {
      const label = prompt("A name for this place, to use as a plan's position")?.trim();
      if (label) places[label] = at;
      return tabulate(redraw());
    }
    stage.setPointerCapture(event.pointerId);
    // Near a corner of a box, the drag resizes that box about the opposite corner.
    const grips = objects.flatMap((each) => [[0, 1], [2, 1], [0, 3], [2, 3]].map(([x, y]) => ({ each, at: [each.box[x], each.box[y]], anchor: [each.box[2 - x], each.box[4 - y]] })));
    drag = grips.find((grip) => Math.hypot(grip.at[0] - at[0], grip.at[1] - at[1]) < size[0] / 60);
    if (!drag) objects.push((drag = { each: { class: null, name: null, box: [...at, ...at] }, anchor: at }).each);
  }

  function move(event) {
    if (!drag) return;
    const [[x, y], [ax, ay]] = [point(event), drag.anchor];
    drag.each.box = [Math.min(x, ax), Math.min(y, ay), Math.max(x, ax), Math.max(y, ay)];
    redraw();
  }

  function release() {
    drag = null;
    view().objects = view().objects.filter(({ box: [x1, y1, x2, y2] }) => x2 - x1 > 2 && y2 - y1 > 2);
    tabulate(redraw());
    [...list.querySelectorAll("[aria-label=class]")].find((input) => !input.value)?.focus();
  }

  async function save() {
    const drawn = Object.entries(content.cameras).filter(([, own]) => own.objects.length || Object.keys(own.places).length);
    if (!drawn.length || drawn.some(([, own]) => own.objects.some((each) => !each.class))) throw new Error("Draw a box, and give every box a class.");
    const made = await api("PUT", path, { cameras: Object.fromEntries(drawn), ignore: ignore.value.split(",").filter((each) => each.trim()) });
    Object.assign(content.cameras, made.content.cameras);
    fill(heading, `${name}@${made.version}`);
    toast(`Saved as version ${made.version}. Earlier runs keep the version that they have.`);
    await show();
  }

  const handlers = mayOperate() ? { onpointerdown: press, onpointermove: move, onpointerup: release, onpointercancel: release } : {};
  const stage = h(".stage.drawing", handlers, image, overlay);
  await show();
  const hint = h("small", "A dark picture? Switch the light on, on the ", h("a", { href: "#/" }, "bench"), " page, and take a new one.");
  const top = h(".row.spread", heading, mayOperate() && h("button", { onclick: photograph }, "Take a new picture"));
  const settings = [list, h(".fields", field("Pixels per cm", scale), field("Classes to ignore", ignore)), h("button.primary", { onclick: save }, "Save")];
  return h(".columns", card(null, top, stage, hint), card(null, h(".fields", field("Camera", choice), field("Draw", mode)), h("fieldset", { disabled: !mayOperate() }, settings)));
}
