// Builds elements. Text only ever goes in as text nodes, so nothing that a user typed becomes markup.

const SHAPES = new Set(["svg", "g", "rect", "polygon", "circle", "text"]);

export function h(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  const element = SHAPES.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag || "div");
  element.classList.add(...classes);
  const attributes = parts[0]?.constructor === Object ? parts.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), (event) => attempt(() => value(event)));
    else if (name === "style") Object.assign(element.style, value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, ...parts);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child !== false && child != null));
  return element;
}

/** Redraws only when the data has changed, so that a finger is never on a button that is being replaced. */
export function refill(element, data, draw) {
  const key = JSON.stringify(data);
  if (element.drawnFor !== key) fill(element, draw());
  element.drawnFor = key;
}

let fading;
export function toast(text) {
  const box = fill(document.getElementById("toast"), text);
  clearTimeout(fading);
  fading = setTimeout(() => fill(box), 7000);
}

export async function attempt(action) {
  try {
    await action();
  } catch (error) {
    toast(error.message);
  }
}

/** Calls `step` again and again, until `signal` aborts. A hidden tab asks for nothing. */
export async function repeat(signal, seconds, step) {
  while (!signal.aborted) {
    if (!document.hidden) await attempt(step);
    await new Promise((resolve) => setTimeout(resolve, seconds * 1000));
  }
}

export const badge = (text) => h(`span.badge.${text}`, text);
export const card = (title, ...parts) => h("section.card", title && h("h2", title), ...parts);
export const field = (label, input) => h("label", label, input);
export const figure = (value, label) => h("div", h("b", value), h("small", label));
export const table = (headings, rows) =>
  h(".scroll", h("table", headings.length > 0 && h("tr", headings.map((text) => h("th", text))), rows.map((cells) => h("tr", cells.map((cell) => h("td", cell))))));
export const duration = (s) => (s < 100 ? `${Math.round(s)} s` : s < 6000 ? `${Math.round(s / 60)} min` : `${(s / 3600).toFixed(1)} h`);
export const describe = (values) => Object.entries(values).map(([name, value]) => `${name} ${value}`).join(", ");

export function box([x1, y1, x2, y2], label, kind, width) {
  const size = width / 55;
  const text = h("text", { x: x1 + size / 3, y: kind === "true" ? y2 - size / 2 : y1 + size * 1.1, "font-size": size }, label);
  return h(`g.${kind}`, h("rect", { x: x1, y: y1, width: x2 - x1, height: y2 - y1 }), text);
}
