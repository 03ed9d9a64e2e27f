// Elements and words for the rest of the page. Text only ever enters as a text node, so a name is
// never read as markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.filter(Boolean));
  return element;
}

export const html = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const count = new Intl.NumberFormat("en").format;

export const rate = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;

export function duration(seconds) {
  const whole = Math.floor(seconds);
  if (seconds === 0) return "0 s";
  if (seconds < 0.001) return `${rate(seconds * 1e6)} µs`;
  if (seconds < 1) return `${rate(seconds * 1e3)} ms`;
  if (seconds < 10) return `${seconds.toFixed(1)} s`;
  if (seconds < 60) return `${whole} s`;
  if (seconds < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  return `${Math.floor(whole / 3600)} h ${Math.floor(whole / 60) % 60} min`;
}

export function ago(seconds) {
  if (seconds < 1) return "now";
  return `${seconds < 60 ? `${Math.floor(seconds)} s` : duration(seconds)} ago`;
}

export const stateBadge = (state) =>
  html("span", { class: "state", "data-state": state }, state.replace("_", " "));
