// Runs that have not finished, and the buttons that steer them.

import { api, isDown, lab, mayOperate, when } from "./api.js";
import { badge, card, duration, h, refill, repeat } from "./dom.js";

export const title = (run) => run.name || `Run ${run.id}`;
export const rigDown = (run) => !run.finished_at && isDown(run.rig) && h("span.badge.down", "rig down");

export function queue(signal) {
  const list = h(".stack");
  repeat(signal, 0.3, () => {
    const started = (run) => run.state !== "queued" && run.state !== "paused";
    const own = lab.queue.filter((run) => run.rig === lab.rig.name);
    const runs = [...own.filter(started), ...own.filter((run) => !started(run))];
    refill(list, runs.map((run) => [run.id, run.name, run.state, isDown(run.rig)]), () =>
      runs.length ? runs.map((run, index) => item(run, runs[index - 1])) : h("p.quiet", "Nothing is queued. ", h("a", { href: "#/plan" }, "Plan a run.")),
    );
    for (const run of runs) refill(list.querySelector(`[data-run="${run.id}"]`), run, () => progress(run));
  });
  return card("Queue", list);
}

function item(run, ahead) {
  const sooner = run.state === "queued" && ahead?.state === "queued" && mayOperate();
  const name = h(".row", h("a", { href: `#/run/${run.id}` }, title(run)), badge(run.state), rigDown(run));
  const up = sooner && h("button.small", { onclick: () => api("PATCH", `/v1/runs/${run.id}`, { before: ahead.id }) }, "Sooner");
  return h(".item", h(".row.spread", name, h(".row", up, steering(run))), h("div", { "data-run": run.id }));
}

export function progress(run) {
  const { steps, steps_ok, scorings, scorings_done } = run.progress;
  const parts = [
    `${steps_ok} of ${steps} steps`,
    scorings > scorings_done && `${scorings - scorings_done} frames to score`,
    run.time_left_s > 0 && `${duration(run.time_left_s)} left`,
    run.state === "queued" && run.not_before && `from ${when(run.not_before)}`,
  ];
  const trouble = ["stalled", "failed", "incomplete"].includes(run.state) && h("p.error", run.message);
  return [h("progress", { max: steps, value: steps_ok }), h("small", parts.filter(Boolean).join(" · ")), trouble];
}

export function steering(run) {
  const button = (action, label, sure = () => true) =>
    h("button.small", { onclick: () => sure() && api("POST", `/v1/runs/${run.id}/${action}`) }, label);
  if (!mayOperate()) return null;
  if (run.finished_at) return run.state === "failed" && button("resume", "Resume");
  const cancel = button("cancel", "Cancel", () => confirm(`Cancel run ${run.id}? What it has captured and checked is kept.`));
  return [run.state === "paused" ? button("resume", "Resume") : button("pause", "Pause"), cancel];
}
