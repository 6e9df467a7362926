// One frame, with its boxes and the light that it was taken in.

import { factorsOf, rows, when } from "./api.js";
import { badge, box, card, field, fill, h, table } from "./dom.js";

const corners = (row) => [row.x1, row.y1, row.x2, row.y2];

export async function frame(_, id) {
  const [shown] = await rows("frames", { frame: +id });
  if (!shown) throw new Error(`There is no frame ${id} in a good trial.`);
  const own = { frame: shown.frame, partial: true };
  const [[trial], siblings, found, objects, passes] = await Promise.all([
    rows("trials", { trial: shown.trial }),
    rows("frames", { trial: shown.trial, frame: `${shown.frame - 1}..${shown.frame + 1}`, columns: "frame" }),
    rows("detections", own),
    rows("objects", own),
    rows("frame_metrics", { ...own, columns: "detector" }),
  ]);
  const [overlay, list, label] = [h("svg", { viewBox: `0 0 ${shown.frame_width} ${shown.frame_height}` }), h("div"), h("small")];
  const detector = h("select", { onchange: draw }, passes.map((each) => h("option", each.detector)));
  const threshold = h("input", { type: "range", min: 0, max: 1, step: 0.01, value: 0.25, oninput: draw });

  function draw() {
    const mine = (row) => row.detector === detector.value;
    const boxes = found.filter((row) => mine(row) && row.confidence >= +threshold.value);
    fill(label, `Threshold ${(+threshold.value).toFixed(2)}`);
    fill(
      overlay,
      objects.filter(mine).map((row) => box(corners(row), row.object, "true", shown.frame_width)),
      boxes.map((row) => box(corners(row), `${row.label} ${row.confidence.toFixed(2)}`, "found", shown.frame_width)),
    );
    fill(list, table(["Class", "Confidence"], boxes.map((row) => [row.label, row.confidence.toFixed(3)])));
  }
  draw();

  const step = (offset, text) => siblings.some((each) => each.frame === shown.frame + offset) && h("a.button", { href: `#/frame/${shown.frame + offset}` }, text);
  const lux = trial.lux_measured != null && `${trial.lux_measured.toFixed(1)} lx${trial.lux_uncorrected ? " (uncorrected)" : ""}`;
  const facts = [
    ...factorsOf(trial).map((name) => [name, trial[name]]),
    ["measured", lux],
    ["confirmed by", trial.verified_by],
    ["rig", shown.rig],
    ["camera", shown.camera],
    ["time", shown.time_s != null ? `${shown.time_s.toFixed(2)} s` : when(shown.captured_at)],
    ["clipped", shown.clipped != null && `${(shown.clipped * 100).toFixed(1)} %`],
  ];
  const heading = h(".row", h("h1", `Frame ${shown.frame}`), h("a", { href: `#/run/${shown.run}` }, shown.name || `Run ${shown.run}`), shown.simulated && badge("simulated"));
  const image = h("img", { src: `/v1/frames/${shown.frame}/image`, alt: "The frame, unless its image was deleted.", style: { aspectRatio: shown.frame_width / shown.frame_height } });
  const legend = h("small", objects.length ? "Yellow: detections. Green: the true objects." : "Yellow: detections.");
  return h(
    ".columns",
    card(null, h(".row.spread", heading, h(".row", step(-1, "Previous"), step(1, "Next"))), h(".stage", image, overlay), legend),
    h(
      ".stack",
      passes.length ? card("Boxes", field("Detector", detector), field(label, threshold), list) : card("Boxes", h("p.quiet", "This frame has not been scored.")),
      card("Condition", table([], facts.filter(([, value]) => value || value === 0).map(([name, value]) => [h("small", name), value]))),
    ),
  );
}
