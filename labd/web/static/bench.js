// The bench as it is now: its cameras, its queue, its light and its devices.

import { api, lab, mayOperate, request, rigPath, when } from "./api.js";
import { badge, card, describe, field, figure, fill, h, refill, repeat, table } from "./dom.js";
import { queue } from "./queue.js";

const named = (kind) => lab.rig.devices.filter((device) => device.kind === kind).map((device) => device.name);
export const cameras = () => named("camera");

export async function bench(signal) {
  const { up, name, seen_at } = lab.rig;
  const down = card("Live", h("p.error", `The daemon of ${name} has been down since ${when(seen_at)}. Its runs go on when it is back.`));
  const left = h(".stack", up ? cameras().length > 0 && liveView(signal) : down, queue(signal));
  return h(".columns", left, h(".stack", up && named("light").map((name) => light(signal, name)), devices(signal), rigs(signal)));
}

function rigs(signal) {
  const list = h("div");
  const shown = card("Rigs", list);
  repeat(signal, 0.5, () => {
    const doing = (rig) => (rig.up ? (rig.run ? `run ${rig.run}` : "free") : `since ${when(rig.seen_at)}`);
    const facts = lab.rigs.map((rig) => [rig.name, rig.up ? "up" : "down", doing(rig)]);
    shown.hidden = facts.length < 2;
    refill(list, facts, () => table([], facts.map(([name, state, more]) => [name, [badge(state), " ", h("small", more)]])));
  });
  return shown;
}

function liveView(signal) {
  const choice = h("select", { "aria-label": "Camera", style: { width: "auto" } }, cameras().map((name) => h("option", name)));
  const marking = h("input", { type: "checkbox", checked: true });
  const [canvas, overlay] = [h("canvas", { width: 960, height: 540 }), h("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none" })];
  const [numbers, trouble] = [h(".figures"), h("p.error")];

  repeat(signal, 0.25, async () => {
    try {
      const image = await createImageBitmap(await (await request("GET", rigPath(`/cameras/${choice.value}/image`))).blob());
      paint(canvas, image, marking.checked);
      image.close();
      fill(trouble);
    } catch (error) {
      canvas.getContext("2d").clearRect(0, 0, canvas.width, canvas.height); // An old picture must not pass for a live one.
      fill(trouble, error.message);
    }
    trouble.hidden = !trouble.textContent;
  });
  repeat(signal, 1, async () => {
    const live = await api("GET", rigPath("/live")).catch(() => ({ lux: {}, cameras: {} }));
    const seen = live.cameras[choice.value];
    fill(
      numbers,
      named("sensor").map((name) => figure(live.lux[name] == null ? "–" : `${live.lux[name].toFixed(1)} lx`, `sensor ${name}`)),
      figure(seen ? seen.luma.toFixed(0) : "–", "brightness, of 255"),
      figure(seen ? `${(seen.clipped * 100).toFixed(1)} %` : "–", "clipped"),
    );
    const [first, second] = seen?.outline ?? [];
    fill(overlay, second ? h("polygon.outline", { points: seen.outline.join(" ") }) : first && h("circle.outline", { cx: first[0], cy: first[1], r: 0.02 }));
  });
  const top = h(".row.spread", h("h2", "Live"), h(".row", h("label.inline", marking, "Mark clipping"), choice));
  return card(null, top, h(".stage", canvas, overlay), trouble, numbers);
}

/** Stripes the pixels in which a channel has run out of range. */
function paint(canvas, image, marking) {
  canvas.height = Math.round((canvas.width * image.height) / image.width);
  const context = canvas.getContext("2d", { willReadFrequently: true });
  context.drawImage(image, 0, 0, canvas.width, canvas.height);
  if (!marking) return;
  const picture = context.getImageData(0, 0, canvas.width, canvas.height);
  const { data, width } = picture;
  for (let at = 0, pixel = 0; at < data.length; at += 4, pixel++) {
    const striped = ((pixel % width) + Math.floor(pixel / width)) % 10 < 4;
    if (striped && Math.max(data[at], data[at + 1], data[at + 2]) >= 254) data.set([255, 0, 170], at);
  }
  context.putImageData(picture, 0, 0);
}

export function swatches(chosen, onclick) {
  const buttons = lab.colors.map(({ name, swatch }) =>
    h("button.swatch", { type: "button", title: name, "aria-label": name, style: { background: swatch }, onclick: () => [onclick(name), mark()][0] }),
  );
  const mark = () => buttons.forEach((button) => button.setAttribute("aria-pressed", chosen(button.title)));
  mark();
  return Object.assign(h(".swatches", buttons), { mark });
}

function light(signal, name) {
  let color = "warm-white";
  const shown = h("span", "60 %");
  const send = (percent) => api("PUT", rigPath(`/lights/${name}`), { level: percent, color });
  const level = h("input", { type: "range", min: 1, max: 100, value: 60, oninput: () => fill(shown, `${level.value} %`), onchange: () => send(+level.value) });
  const colors = swatches((each) => each === color, (each) => ((color = each), send(+level.value)));
  const buttons = h(".row", h("button", { onclick: () => send(+level.value) }, "On"), h("button", { onclick: () => send(0) }, "Off"));
  const [controls, hint] = [h("fieldset", field(h("small", "Level ", shown), level), colors, buttons), h("small")];
  repeat(signal, 0.5, () => {
    controls.disabled = !mayOperate() || lab.rig.run != null;
    fill(hint, lab.rig.run ? `Run ${lab.rig.run} has the rig.` : "It returns to its safe state after ten minutes.");
  });
  return card(`Light: ${name}`, controls, hint);
}

function devices(signal) {
  const [list, findings] = [h(".stack"), h("div")];
  async function doctor({ target }) {
    target.disabled = true;
    const found = await api("POST", rigPath("/doctor")).finally(() => (target.disabled = false));
    fill(findings, table([], found.map((each) => [badge(each.verdict), `${each.subject}: ${each.message}`])));
  }
  repeat(signal, 0.5, () => {
    const { devices, calibration, setup, setup_confirmed, spooled, bucket_trouble } = lab.rig;
    const facts = [
      ["On the bench", (describe(setup) || "nothing by hand") + (setup_confirmed ? "" : " (not confirmed)")],
      ["Calibration", calibration ? `version ${calibration.version}` : "none"],
      ["Disk free", `${(lab.rig.disk_free_bytes / 1e9).toFixed(0)} GB`],
      ...(spooled == null ? [] : [["Spool", `${spooled} files${bucket_trouble ? `: ${bucket_trouble}` : ""}`]]),
    ];
    refill(list, [devices, facts], () =>
      table([], [...devices.map((each) => [[each.name, " ", h("small", each.kind)], [badge(each.state), " ", h("small", each.detail)]]), ...facts]),
    );
  });
  return card(null, h(".row.spread", h("h2", "Devices"), mayOperate() && lab.rig.up && h("button.small", { onclick: doctor }, "Try them all")), list, findings);
}
