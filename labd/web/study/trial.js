// One trial: the cross, the search, the mask and the click, then the conspicuity setting.

import { call, hint, sleep } from "./link.js";
import { fit } from "./screen.js";

/** The second half of a double click must not be taken for a setting. */
const DEAF_MS = 400;
const canvas = document.querySelector("canvas");
const pen = canvas.getContext("2d", { alpha: false });

export const enter = (phase) => (document.body.dataset.phase = phase);
const nextFrame = () => new Promise(requestAnimationFrame);

/** Takes the next trial, and decodes its picture. The key is kept nowhere else, so no other page can answer it. */
export async function load() {
  const key = Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0")).join("");
  const trial = await call("PUT", `/trials/${key}`);
  const picture = await createImageBitmap(await call("GET", `/trials/${key}/image`));
  return { ...trial, key, picture, mask: await noise(picture), seen: false };
}

function noise({ width, height }) {
  const mask = new ImageData(width, height);
  const pixels = new Uint32Array(mask.data.buffer);
  for (let index = 0; index < pixels.length; index++) pixels[index] = 0xff000000 | (((Math.random() * 256) | 0) * 0x010101);
  return createImageBitmap(mask);
}

function paint(image, mirrored) {
  pen.setTransform(mirrored ? -1 : 1, 0, 0, 1, mirrored ? canvas.width : 0, 0);
  pen.imageSmoothingQuality = "high";
  pen.drawImage(image, 0, 0, canvas.width, canvas.height);
}

/** The first event of this name that `wanted` accepts. */
function first(name, wanted, signal) {
  signal.throwIfAborted();
  return new Promise((resolve, reject) => {
    addEventListener(name, (event) => wanted(event) && resolve(event), { signal });
    signal.addEventListener("abort", () => reject(signal.reason));
  });
}

async function clicked(picture, signal) {
  const event = await first("pointerdown", (each) => each.button === 0, signal);
  const { left, top, width, height } = canvas.getBoundingClientRect();
  return [((event.clientX - left) / width) * picture.width, ((event.clientY - top) / height) * picture.height];
}

/** What is changed in one frame's callback is on the screen from the next frame, whose time is therefore its onset. */
async function fixate(trial, duration_ms, signal) {
  await nextFrame();
  enter("fixation");
  const start = await nextFrame();
  const gaps = [];
  let last = start;
  // Until the next frame is the nearest to the end. The shortest gap is the screen's period, whatever was dropped.
  do {
    const time = await nextFrame();
    gaps.push(time - last);
    last = time;
  } while (last + 1.5 * Math.min(...gaps) < start + duration_ms);
  const frame_ms = gaps.sort((a, b) => a - b)[gaps.length >> 1];
  signal.throwIfAborted();
  trial.seen = true;
  enter("search");
  const onset = await nextFrame();
  return { onset, frame_ms, fixation_ms: onset - start };
}

/** Returns the response, or throws if `signal` aborts. */
export async function present(trial, sitting, signal) {
  const scale = fit(canvas, trial.picture, sitting);
  paint(trial.picture, trial.mirrored); // While the canvas is hidden, so that the onset has no drawing to wait for.
  const { onset, ...timing } = await fixate(trial, sitting.fixation_ms, signal);
  const press = await first("keydown", (key) => key.code === "Space" && !key.repeat && key.timeStamp > onset, signal);
  paint(trial.mask, false);
  enter("locate");
  hint(`Click where the ${sitting.label} was.`);
  const click = await clicked(trial.picture, signal);
  paint(trial.picture, trial.mirrored);
  enter("return");
  hint(`Look far to one side, then slowly closer. Click where you are looking when you can first tell that it is a ${sitting.label}.`);
  await sleep(DEAF_MS);
  enter("conspicuity");
  return { search_ms: press.timeStamp - onset, click, edge: await clicked(trial.picture, signal), scale, ...timing };
}
