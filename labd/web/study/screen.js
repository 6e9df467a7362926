// A browser cannot tell centimetres, and its pixels change with zoom. But in full screen, the page is as wide as the
// screen whatever the zoom, so every size here is a share of the page's width.

const stage = document.getElementById("stage");
const area = () => stage.getBoundingClientRect();
const pixelSize = (sitting) => (area().width * sitting.cm_per_px) / sitting.screen.width_cm;

/** Why the pictures would not have their planned size just now, if they would not. */
export function obstacle(sitting) {
  const { width, height } = area();
  const { width_cm, height_cm } = sitting.screen;
  const shape = screen.width / screen.height;
  if (!document.fullscreenElement || document.hidden || !document.hasFocus()) return "The page must fill the screen, and stay in front.";
  if (Math.abs(visualViewport.scale - 1) > 0.001) return "The page is magnified. Pinch it back to its whole size.";
  if (Math.abs(Math.log(shape / (width_cm / height_cm))) > 0.06) {
    return `This screen does not have the shape of the study's, which is ${width_cm} × ${height_cm} cm. Please tell the experimenter.`;
  }
  // A notch may take a little of the height, but nothing may take any of the width.
  if (width / height < shape * 0.99 || width / height > shape * 1.06 || sitting.height_px * pixelSize(sitting) > height + 1) {
    return "The window is too small for the pictures. Close any side panel or split view.";
  }
  return null;
}

/** Centres the canvas, with each of its pixels on one of the screen's own. */
export function fit(canvas, picture, sitting) {
  const { width, height } = area();
  const scale = pixelSize(sitting) * devicePixelRatio;
  canvas.width = Math.round(picture.width * scale);
  canvas.height = Math.round(picture.height * scale);
  const css = (pixels) => `${Math.round(pixels) / devicePixelRatio}px`;
  Object.assign(canvas.style, {
    width: css(canvas.width),
    height: css(canvas.height),
    left: css((width * devicePixelRatio - canvas.width) / 2),
    top: css((height * devicePixelRatio - canvas.height) / 2),
  });
  return scale;
}

/** A signal that aborts as soon as the picture may have changed its size, or lost the participant's eye. */
export function watch() {
  const watcher = new AbortController();
  const options = { signal: watcher.signal };
  const disturbances = [[document, "fullscreenchange"], [document, "visibilitychange"], [window, "blur"], [window, "resize"], [visualViewport, "resize"]];
  for (const [target, name] of disturbances) target.addEventListener(name, () => watcher.abort(), options);
  return watcher;
}
