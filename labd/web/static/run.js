// One run: its progress, figures, trials and events.

import { api, factorsOf, mayOperate, query, rows, when } from "./api.js";
import { cameras } from "./bench.js";
import { badge, card, describe, field, fill, h, refill, repeat, table, toast } from "./dom.js";
import { progress, steering, title } from "./queue.js";

const PAGE = 48;
const TABLES = ["trials", "frames", "detections", "frame_metrics", "summaries"];

export async function run(signal, id) {
  const path = `/v1/runs/${+id}`;
  let shown = await api("GET", path);
  const [top, bar, results] = [h(".row.spread"), h("div"), h(".stack")];
  const notes = annotations(path, shown);
  repeat(signal, 1, async () => {
    const now = (shown = await api("GET", path));
    const report = h("a.button", { href: `${path}/report${now.finished_at ? "" : "?partial=true"}`, target: "_blank" }, "Report");
    const against = query({ physical: now.plan.imitate, digital: now.id, partial: !now.finished_at });
    const compare = now.plan.imitate && h("a.button", { href: `/v1/compare/report?${against}`, target: "_blank" }, `Compare with run ${now.plan.imitate}`);
    const heading = () => h(".row", h("h1", title(now)), badge(now.state), now.simulated && badge("simulated"));
    refill(top, [now.name, now.state], () => [heading(), h(".row", steering(now), compare, report)]);
    refill(bar, now, () => progress(now));
    refill(results, [now.state, now.scene, now.assets.length], () => [figures(path, now), trials(now), h(".columns", events(path), h(".stack", now.assets.length > 0 && assets(now), downloads(now), notes))]);
  });
  const facts = [`Run ${shown.id}`, shown.kind, `rig ${shown.rig}`, `submitted by ${shown.submitted_by}`, when(shown.created_at), shown.scene && `scene ${shown.scene}`];
  return [card(null, top, h("small", facts.filter(Boolean).join(" · ")), bar), results];
}

/** A card that fills itself, and says why if it cannot. */
function loading(heading, load) {
  const body = h(".stack", h("small", "Loading…"));
  load().then((parts) => fill(body, parts), (error) => fill(body, h("p.error", error.message)));
  return card(heading, body);
}

function figures(path, shown) {
  return loading("Figures", async () => {
    const charts = await api("GET", `${path}/figures`);
    if (!charts.length) return h("p.quiet", "There is nothing to plot yet.");
    const [plot, saves] = [h("img.plot", { onerror: () => toast("The figure could not be drawn; the report says why.") }), h(".row")];
    const label = (chart) => [chart.title, chart.detector, chart.camera].filter(Boolean).join(" · ");
    const choice = h("select", { "aria-label": "Figure", style: { maxWidth: "30rem" }, onchange: show }, charts.map((chart) => h("option", label(chart))));
    function show() {
      const chart = charts[choice.selectedIndex];
      const address = (format) => `${path}/figures/${encodeURIComponent(chart.name)}?${query({ format, partial: !shown.finished_at })}`;
      Object.assign(plot, { src: address("svg"), alt: chart.title });
      fill(saves, ["svg", "pdf"].map((format) => h("a", { href: address(format), download: `run-${shown.id}-${chart.name}.${format}` }, format.toUpperCase())));
    }
    show();
    return [h(".row.spread", choice, saves), plot];
  });
}

function trials(shown) {
  return loading("Trials", async () => {
    const [sheet, bad] = [h(".sheet"), await rows("trials", { run: shown.id, limit: 200, status: "rejected" })];
    for (const status of ["superseded", "unreachable"]) bad.push(...(await rows("trials", { run: shown.id, limit: 200, status })));
    const more = h("button", { onclick: load }, "More trials");
    const used = (name) => `${name}.exposure_us` in (shown.provenance.reference ?? {});
    const names = new Set([...cameras(), ...Object.keys(shown.provenance.devices ?? {})].filter(used));
    const camera = h("select", { "aria-label": "Camera", style: { width: "auto" }, onchange: () => load(fill(sheet)) }, [...names].map((name) => h("option", name)));
    const condition = (trial, among) => {
      const varied = factorsOf(trial).filter((name) => trial[name] != null && (among.length < 2 ? !name.includes(".") : among.some((other) => other[name] !== trial[name])));
      return trial.imitates ?? describe(Object.fromEntries(varied.map((name) => [name, trial[name]])));
    };
    async function load() {
      const page = await rows("trials", { run: shown.id, status: "ok", offset: sheet.childElementCount, limit: PAGE });
      more.hidden = page.length < PAGE;
      const firsts = await Promise.all(page.map((trial) => rows("frames", { trial: trial.trial, kind: shown.kind, camera: camera.value || null, columns: "frame", limit: 1 })));
      const tile = (trial, [{ frame }]) =>
        h("a", { href: `#/frame/${frame}` }, h("img", { src: `/v1/frames/${frame}/image?width=336`, loading: "lazy", alt: "" }), condition(trial, page) || `step ${trial.step}`);
      sheet.append(...page.map((trial, index) => tile(trial, firsts[index])));
    }
    await load();
    const lost = table(["Step", "Condition", "Status", "Reason"], bad.map((trial) => [trial.step, condition(trial, [trial]), badge(trial.status), trial.reason]));
    return [names.size > 1 && h("div", camera), sheet, h("div", more), bad.length > 0 && h("details", h("summary", "Trials that do not count"), lost)];
  });
}

function events(path) {
  return loading("Events", async () => table([], (await api("GET", `${path}/events`)).map((each) => [[h("small", `${when(each.at)} `), badge(each.kind), h("div", each.message)]])));
}

function assets(shown) {
  return loading("Files that it made", async () => {
    const made = await Promise.all(shown.assets.slice(0, PAGE).map((id) => api("GET", `/v1/assets/${id}`)));
    return table([], made.map(({ id, name }) => [h("a", { href: `/v1/assets/${id}/file`, download: name }, name), h("small", `asset:${id}`)]));
  });
}

function downloads(shown) {
  const link = (name, format) => h("a", { href: `/v1/tables/${name}?${query({ run: shown.id, format })}`, download: `run-${shown.id}-${name}.${format}` }, format);
  const names = [...TABLES, shown.has_truth ? "objects" : "classes"];
  return card("Tables", table([], names.map((name) => [name, link(name, "csv"), link(name, "parquet")])));
}

function annotations(path, shown) {
  const [tags, notes] = [h("input", { value: shown.tags.join(", ") }), h("textarea", { rows: 3 }, shown.notes)];
  const save = () => api("PATCH", path, { tags: tags.value.split(",").filter((tag) => tag.trim()), notes: notes.value }).then(() => toast("Saved."));
  return card("Tags and notes", h("fieldset", { disabled: !mayOperate() }, field("Tags", tags), field("Notes", notes), h("div", h("button", { onclick: save }, "Save"))));
}
