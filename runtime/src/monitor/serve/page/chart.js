// A line chart over the run's recent seconds. Its legend gives the latest values, or those under the pointer.

import { ago, html, rate, stateBadge, svg } from "./parts.js";

const HEIGHT = 150;
const MARGIN = { top: 8, right: 6, bottom: 20, left: 38 };

function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * [1, 2, 3, 4, 6, 8, 10].find((it) => it * unit >= value);
}

// A line breaks where it has no value.
function trace(values, point) {
  const steps = values.map((value, place) => {
    if (value === null) return "";
    return (values[place - 1] ?? null) === null ? `M${point(place)} h0` : `L${point(place)}`;
  });
  return steps.join("");
}

export class Chart {
  #plot = html("div", { class: "plot" });
  #legend = html("ul", { class: "legend" });
  #pointer = null;
  #data;

  // `nothing` is what it says while it has no line.
  constructor(figure, nothing) {
    this.nothing = nothing;
    figure.append(this.#plot, this.#legend);
    const follow = (pointer) => {
      this.#pointer = pointer;
      if (this.#data) this.draw(this.#data);
    };
    this.#plot.onpointermove = (event) => follow(event.clientX - this.#plot.getBoundingClientRect().left);
    this.#plot.onpointerleave = () => follow(null);
  }

  // Each line has a value for each of `times`. A band shades a stretch of time by a node's state.
  draw(data) {
    this.#data = data;
    const { times, lines, bands } = data;
    const [width, now] = [this.#plot.clientWidth, times.at(-1) ?? 0];
    const span = [30, 60, 120, 240, 600].find((it) => it >= now - (times[0] ?? 0)) ?? 900;
    const top = roundUp(Math.max(1, ...lines.map((line) => Math.max(...line.values))));
    const x = (time) => width - MARGIN.right - Math.min(1, (now - time) / span) * (width - MARGIN.left - MARGIN.right);
    const y = (value) => HEIGHT - MARGIN.bottom - (value / top) * (HEIGHT - MARGIN.top - MARGIN.bottom);
    const before = (seconds) => (seconds === 0 ? "now" : span > 60 ? `−${seconds / 60} min` : `−${seconds} s`);

    const pointed = this.#pointer === null ? -1 : times.findIndex((time) => x(time) >= this.#pointer);
    const shade = ({ state, from, to }) =>
      svg("rect", { "data-state": state, x: x(from), width: x(to) - x(from), y: y(top), height: y(0) - y(top) });
    const level = (value) => [
      svg("path", { class: "rule", d: `M${MARGIN.left},${y(value)} H${x(now)}` }),
      svg("text", { x: MARGIN.left - 6, y: y(value) + 4, "text-anchor": "end" }, rate(value)),
    ];
    const tick = (anchor, place) => {
      const seconds = (span * place) / 2;
      return svg("text", { x: x(now - seconds), y: HEIGHT - 4, "text-anchor": anchor }, before(seconds));
    };
    const line = ({ values, colour, dashed }) => {
      const d = trace(values, (place) => `${x(times[place]).toFixed(1)},${y(values[place]).toFixed(1)}`);
      return svg("path", { class: dashed ? "line dashed" : "line", "data-colour": colour, d });
    };
    this.#plot.replaceChildren(
      svg(
        "svg",
        { width, height: HEIGHT, "aria-hidden": true },
        ...bands.map(shade),
        ...[0, top / 2, top].flatMap(level),
        ...["end", "middle", "start"].map(tick),
        ...lines.map(line),
        pointed >= 0 && svg("path", { class: "pointer", d: `M${x(times[pointed])},${y(top)} V${y(0)}` }),
      ),
    );

    const key = ({ name, values, colour, dashed }) => {
      const value = values.at(pointed) ?? null;
      const swatch = html("i", { class: dashed ? "dashed" : "", "data-colour": colour });
      return html("li", {}, swatch, `${name} `, html("b", {}, value === null ? "–" : rate(value)));
    };
    const note = pointed >= 0 ? ago(now - times[pointed]) : lines.length === 0 && this.nothing;
    const shades = [...new Set(bands.map((it) => it.state))].map((it) => html("li", {}, stateBadge(it)));
    this.#legend.replaceChildren(...lines.map(key), ...shades, html("li", { class: "faint" }, note));
  }
}
