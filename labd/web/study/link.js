// Talks to the daemon with the secret in the link's fragment. Every request is safe to repeat.

const RETRY_MS = 1500;
const PATIENCE_MS = 30_000;
const secret = encodeURIComponent(location.hash.slice(1));
addEventListener("hashchange", () => location.reload());

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
export const hint = (text = "") => (document.getElementById("hint").textContent = text);

export class Refusal extends Error {
  constructor(problem) {
    super(problem.detail);
    this.status = problem.status;
  }
}

async function once(method, path, body) {
  const reply = await fetch(`v1/participant${path}`, {
    method,
    body: body && JSON.stringify(body),
    headers: { Authorization: `Bearer ${secret}` },
    credentials: "same-origin", // The daemon ends the session of any operator who is signed in to this browser.
    cache: "no-store",
    keepalive: Boolean(body), // A response outlives its tab.
    signal: AbortSignal.timeout(PATIENCE_MS),
  });
  if (reply.status > 500) throw new Error("away");
  if (!reply.ok) throw new Refusal(await reply.json());
  return reply.headers.get("content-type") === "image/png" ? reply.blob() : reply.json();
}

export async function call(method, path, body) {
  for (;;) {
    try {
      const result = await once(method, path, body);
      hint();
      return result;
    } catch (error) {
      if (error instanceof Refusal) throw error;
      hint("The connection is lost. Please wait, and keep this page open.");
      await sleep(RETRY_MS);
    }
  }
}
