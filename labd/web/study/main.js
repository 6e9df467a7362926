// A participant's sitting: instructions, trials, and the breaks between blocks.

import { call, hint, sleep } from "./link.js";
import { obstacle, watch } from "./screen.js";
import { enter, load, present } from "./trial.js";

/** For a window to finish growing. */
const SETTLE_MS = 800;
const FEEDBACK_MS = 1500;
const panel = document.querySelector("main");

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function tell(title, ...parts) {
  enter("message");
  hint();
  panel.replaceChildren(element("h1", title), ...parts.map((part) => (typeof part === "string" ? element("p", part) : part)));
  panel.hidden = false;
}

/** Waits for a click, which is also what lets a page fill the screen. */
async function ask(action, title, ...parts) {
  const button = element("button", action);
  tell(title, ...parts, button);
  await new Promise((resolve) => button.addEventListener("click", resolve));
  panel.hidden = true;
  enter("loading");
  if (!document.fullscreenElement) {
    await document.documentElement.requestFullscreen({ navigationUI: "hide" }).catch(() => {}); // `obstacle` says so.
    await sleep(SETTLE_MS);
  }
}

function welcome(sitting) {
  const { label, block, started, trials } = sitting;
  const steps = [
    `Look at the cross. When the picture appears, find the ${label}, and press the space bar as soon as you have. If you cannot, press it anyway, and guess.`,
    `The picture is covered. Click where the ${label} was.`,
    `The picture returns. Look far to the left or right of the ${label}, then slowly closer. Click where you are looking when you can first tell, from the corner of your eye, that it is a ${label}. Take your time over this.`,
  ];
  return ask(
    started ? "Resume" : "Start",
    `Participant ${sitting.code}`,
    `Sit with your eyes ${sitting.screen.distance_cm} cm from the centre of the screen, and stay there.`,
    element("ol", ...steps.map((step) => element("li", step))),
    `${trials - started} trials are left${block === 0 ? ", and the first few are practice" : ""}. Esc pauses, and leaves out the trial under way.`,
  );
}

function rest(sitting, finished) {
  if (finished === 0) return ask("Continue", "The practice is over", "From now on your responses count, and you will not be told whether you were right.");
  return ask("Continue", `Block ${finished} of ${sitting.blocks} is done`, "Take a break if you like.");
}

/** The trial's response, or nothing if it was disturbed once its picture had been seen. */
async function attempt(trial, sitting) {
  for (;;) {
    await clear(sitting);
    const watcher = watch();
    try {
      return await present(trial, sitting, watcher.signal);
    } catch (error) {
      if (!watcher.signal.aborted) throw error;
      await ask("Continue", "Paused", trial.seen ? "That trial was interrupted, and is left out." : "The page must fill the screen, and stay in front.");
      if (trial.seen) return null;
    } finally {
      watcher.abort();
      enter("loading");
      hint();
    }
  }
}

async function clear(sitting) {
  for (let reason; (reason = obstacle(sitting)); ) await ask("Continue", "Paused", reason);
}

async function take(sitting) {
  await clear(sitting);
  let trial;
  try {
    trial = await load();
  } catch (error) {
    if (error.status !== 409) throw error;
    return call("GET", ""); // Another tab took the last one.
  }
  const response = await attempt(trial, sitting);
  trial.picture.close();
  trial.mask.close();
  return response ? call("PUT", `/trials/${trial.key}/response`, response) : call("GET", "");
}

async function sit() {
  let sitting = await call("GET", "");
  if (sitting.block !== null) await welcome(sitting);
  while (sitting.block !== null) {
    const { block } = sitting;
    sitting = await take(sitting);
    if (sitting.found !== null) {
      tell(sitting.found ? "Found" : "Missed", `Your first click was ${sitting.found ? "on" : "not on"} the ${sitting.label}.`);
      await sleep(FEEDBACK_MS);
      panel.hidden = true;
      enter("loading");
    }
    if (sitting.block !== null && sitting.block !== block) await rest(sitting, block);
  }
  tell("Thank you", "That was the last trial. You can close this page.");
}

sit().catch((error) => tell("The study cannot go on", `${error.message[0].toUpperCase()}${error.message.slice(1)}.`));
