// The public REST API, and what the page knows of its caller, the rigs, and the one that is on show.

export const lab = { who: null, rig: null, rigs: [], colors: [], queue: [] };
export const mayOperate = () => lab.who.role !== "read";
export const rigPath = (rest = "") => `/v1/rigs/${encodeURIComponent(lab.rig.name)}${rest}`;
export const isDown = (name) => lab.rigs.some((rig) => rig.name === name && !rig.up);
export const query = (params) => new URLSearchParams(Object.entries(params).filter(([, value]) => value != null));
export const when = (time) =>
  time ? new Date(time).toLocaleString("en-GB", { timeZone: lab.rig.timezone, dateStyle: "medium", timeStyle: "short" }) : "";

export async function request(method, path, body, headers = {}) {
  const raw = body === undefined || typeof body === "string" || body instanceof Blob;
  const reply = await fetch(path, { method, body: raw ? body : JSON.stringify(body), headers: { "X-Labd": "page", ...headers } }).catch(() => {
    throw new Error("labd does not answer.");
  });
  if (reply.status === 401 && lab.who) location.reload();
  if (!reply.ok) throw Object.assign(new Error((await reply.json()).detail), { status: reply.status });
  return reply;
}

export async function api(method, path, body, headers) {
  const reply = await request(method, path, body, headers);
  return reply.status === 204 ? null : reply.json();
}

export const rows = (table, params) => api("GET", `/v1/tables/${table}?${query(params)}`);

/** A trial's factors are the columns between these two. */
export function factorsOf(trial) {
  const names = Object.keys(trial);
  return names.slice(names.indexOf("placement") + 1, names.indexOf("setup")).filter((name) => name !== "paper_hue");
}
