// Signing in, the routes, and the prompts that show above every view.

import { api, lab, mayOperate, rigPath } from "./api.js";
import { bench } from "./bench.js";
import { docs } from "./docs.js";
import { badge, card, field, fill, h, refill, repeat, toast } from "./dom.js";
import { frame } from "./frame.js";
import { history } from "./history.js";
import { plan } from "./plan.js";
import { run } from "./run.js";
import { scene, scenes } from "./scenes.js";

const VIEWS = { "": bench, plan, runs: history, run, frame, scenes, scene };
const TABS = { "": "Bench", plan: "New run", runs: "Runs", scenes: "Scenes" };
const PARENTS = { run: "runs", frame: "runs", scene: "scenes" };
const OPEN = ["queued", "running", "waiting", "paused", "stalled", "scoring"].map((state) => `state=${state}`).join("&");
const main = document.querySelector("main");
let leaving = new AbortController();

async function route() {
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  const [name = "", argument = ""] = location.hash.slice(2).split("/");
  const tab = ([path, title]) => h("a", { href: `#/${path}`, "aria-current": path === (PARENTS[name] ?? name) && "page" }, title);
  const signOut = h("a", { href: "#/", title: `Signed in as ${lab.who.name}`, onclick: () => api("DELETE", "/v1/session").then(() => location.reload()) }, "Sign out");
  fill(document.querySelector("nav"), Object.entries(TABS).map(tab), signOut);
  const view = await (VIEWS[name] ?? bench)(signal, decodeURIComponent(argument)).catch((error) => card(null, h("p.error", error.message)));
  if (!signal.aborted) fill(main, view);
}

async function refresh() {
  const before = lab.rig;
  [lab.rigs, lab.queue] = await Promise.all([api("GET", "/v1/rigs"), api("GET", `/v1/runs?${OPEN}&limit=1000`)]);
  lab.rig = lab.rigs.find((rig) => rig.name === sessionStorage.rig) ?? lab.rigs[0];
  refill(document.getElementById("rig"), [lab.rig.name, lab.rigs.map((rig) => [rig.name, rig.up])], heading);
  const onTheBench = ["", "#/"].includes(location.hash);
  if (before && (before.name !== lab.rig.name || (onTheBench && before.up !== lab.rig.up))) route();
  const waiting = lab.queue.filter((each) => each.state === "waiting");
  document.title = `${waiting.length ? "● " : ""}${lab.rig.name} · labd`;
  refill(document.getElementById("prompts"), waiting.map((each) => [each.id, each.message, isDeclarable(each)]), () => waiting.map(prompt));
}

function heading() {
  const option = (rig) => h("option", { value: rig.name, selected: rig === lab.rig }, rig.up ? rig.name : `${rig.name} (down)`);
  const choose = ({ target }) => ((sessionStorage.rig = target.value), refresh());
  const name = lab.rigs.length > 1 ? h("select", { "aria-label": "Rig", onchange: choose }, lab.rigs.map(option)) : lab.rig.name;
  return [name, lab.rig.simulated && badge("simulated")];
}

function prompt(waiting) {
  async function confirm({ target }) {
    target.disabled = true;
    // The message goes along, so that a tap on a stale page cannot confirm the next set-up.
    await api("POST", `/v1/runs/${waiting.id}/confirm`, { message: waiting.message }).finally(() => {
      document.getElementById("prompts").drawnFor = null;
      return refresh();
    });
  }
  const words = h("div", h("small", `Run ${waiting.id} needs a person${lab.rigs.length > 1 ? ` at ${waiting.rig}` : ""}`), h("p", waiting.message));
  const confirmButton = h("button.primary", { onclick: confirm }, "Confirm");
  return h(".prompt", words, mayOperate() && h(".row", confirmButton, isDeclarable(waiting) && renderOtherAnswers(waiting)));
}

const isDeclarable = (run) => lab.rigs.some((rig) => rig.declarable_run === run.id);

/** The answers for a run that takes its labels from the bench, when the bench is not as the run expects. */
function renderOtherAnswers(run) {
  const declareSetup = (values) => api("PUT", `/v1/rigs/${encodeURIComponent(run.rig)}/setup`, { values }).then(refresh);
  function askForFactors() {
    const text = window.prompt("What stands on the bench? For example: patch=noise-7cm, target=cup");
    if (!text?.trim()) return;
    const pairs = text.split(",").map((pair) => pair.split("=").map((part) => part.trim()));
    if (pairs.some((pair) => pair.length !== 2 || pair.includes(""))) return toast("Write each factor as name=value, with commas between them.");
    return declareSetup(Object.fromEntries(pairs.map(([name, value]) => [name, Number.isFinite(+value) ? +value : value])));
  }
  return [h("button", { onclick: () => declareSetup({}) }, "It is bare"), h("button", { onclick: askForFactors }, "Something else…")];
}

async function start(who) {
  lab.who = who;
  await refresh();
  lab.colors = await api("GET", rigPath("/colors"));
  addEventListener("hashchange", route);
  route();
  repeat(new AbortController().signal, 1, refresh);
}

function signIn() {
  const token = h("input", { type: "password", required: true, autocomplete: "current-password" });
  async function submit(event) {
    event.preventDefault();
    await start(await api("POST", "/v1/session", undefined, { Authorization: `Bearer ${token.value.trim()}` }));
  }
  const hint = h("small", "Use one from ", h("code", "labd token create"), ", or the file ", h("code", "token"), " in the daemon's data folder.");
  fill(main, h("form.card.narrow", { onsubmit: submit }, h("h1", "Sign in"), field("Token", token), h("button.primary", "Sign in"), hint));
}

if (location.pathname === "/docs") fill(main, await docs());
else await api("GET", "/v1/session").then(start, signIn);
