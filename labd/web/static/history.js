// Every run, newest first.

import { api, lab, query, when } from "./api.js";
import { badge, card, fill, h, table } from "./dom.js";
import { rigDown, title } from "./queue.js";

const PAGE = 100;

export async function history() {
  let runs = [];
  const list = h("div");
  const search = h("input", { type: "search", placeholder: "Search names, tags and notes", "aria-label": "Search", style: { maxWidth: "19rem" }, oninput: () => load() });
  const more = h("button", { onclick: () => load(runs.at(-1).id) }, "Older runs");

  async function load(before) {
    const words = search.value.trim();
    const page = await api("GET", `/v1/runs?${query({ limit: PAGE, before, search: words || null })}`);
    if (words !== search.value.trim()) return;
    runs = before ? [...runs, ...page] : page;
    more.hidden = page.length < PAGE;
    const several = lab.rigs.length > 1 || runs.some((run) => run.rig !== lab.rig.name);
    const row = (run) => [
      run.id,
      ...(several ? [run.rig] : []),
      [h("a", { href: `#/run/${run.id}` }, title(run)), " ", run.simulated && badge("simulated"), run.tags.map((tag) => [" ", h("span.badge", tag)])],
      [badge(run.state), " ", rigDown(run)],
      `${run.progress.steps_ok}/${run.progress.steps}`,
      h("span.nowrap", when(run.started_at ?? run.created_at)),
      run.submitted_by,
    ];
    fill(list, runs.length ? table(["Run", ...(several ? ["Rig"] : []), "Name", "State", "Steps", "Started", "By"], runs.map(row)) : h("p.quiet", "There are no such runs."));
  }
  await load();
  return card(null, h(".row.spread", h("h1", "Runs"), search), list, h("div", more));
}
