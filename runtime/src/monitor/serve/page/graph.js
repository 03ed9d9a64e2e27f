// The pipeline: a card for each node on a grid, and an arrow for each link. It runs from left to
// right if there is room, and otherwise from top to bottom.

import { count, duration, html, rate, stateBadge, svg } from "./parts.js";

const STAGE_WIDTH = 200;

// A node's stage is its distance along the flow. A dead-letter sink shares that of the node it serves.
function arrange(nodes) {
  const stages = [];
  for (const node of nodes) {
    const step = node.letters_of === null ? 1 : 0;
    stages.push(Math.max(0, ...node.inputs.map((input) => stages[input] + step)));
  }
  const taken = new Set();
  const lanes = [];
  nodes.forEach((node, place) => {
    // It needs its lane up to its reader, so that no arrow passes behind a card.
    const readers = stages.filter((_, reader) => nodes[reader].inputs.includes(place));
    const length = Math.max(stages[place] + 1, ...readers) - stages[place];
    const cells = (lane) => Array.from({ length }, (_, step) => `${stages[place] + step} ${lane}`);
    let lane = lanes[node.inputs[0]] ?? 0;
    while (cells(lane).some((cell) => taken.has(cell))) lane++;
    cells(lane).forEach((cell) => taken.add(cell));
    lanes.push(lane);
  });
  return { stages, lanes };
}

function card(node) {
  const facts = [
    node.pace !== null && `paced at ${rate(node.pace)}/s`,
    node.concurrency !== null && `concurrency ${node.concurrency}`,
    node.median !== undefined && `${duration(node.median)} a call`,
    node.oldest >= 5 && `oldest item ${duration(node.oldest)}`,
    node.dead_lettered > 0 && `dead letters ${count(node.dead_lettered)}`,
  ];
  return html(
    "article",
    { class: node.bottleneck ? "node bottleneck" : "node", "data-state": node.state },
    node.bottleneck && html("span", { class: "flag" }, "Bottleneck"),
    html("h3", {}, node.name),
    stateBadge(node.state),
    html("p", {}, html("b", {}, `${rate(node.rate)}/s`), html("span", { class: "faint" }, ` ${count(node.done)} done`)),
    html("ul", { class: "faint" }, ...facts.filter(Boolean).map((fact) => html("li", {}, fact))),
  );
}

function arrow(from, to, isAcross, kind) {
  const [along, aside, length, breadth] = isAcross
    ? ["offsetLeft", "offsetTop", "offsetWidth", "offsetHeight"]
    : ["offsetTop", "offsetLeft", "offsetHeight", "offsetWidth"];
  const point = (a, b) => (isAcross ? `${a},${b}` : `${b},${a}`);
  const [start, end] = [from[along] + from[length], to[along] - 2];
  const [out, into] = [from, to].map((it) => it[aside] + it[breadth] / 2);
  const turn = Math.max(start, end - 40);
  const middle = (turn + end) / 2;
  const line = `M${point(start, out)} L${point(turn, out)} C${point(middle, out)} ${point(middle, into)} ${point(end - 4, into)}`;
  const head = `M${point(end - 7, into - 4)} L${point(end, into)} L${point(end - 7, into + 4)} Z`;
  return svg("g", { class: kind }, svg("path", { d: line }), svg("path", { class: "head", d: head }));
}

export function drawGraph(section, nodes) {
  const { stages, lanes } = arrange(nodes);
  const isAcross = (Math.max(0, ...stages) + 1) * STAGE_WIDTH <= section.clientWidth;
  const cards = nodes.map(card);
  cards.forEach((card, place) => {
    const cell = [lanes[place] + 1, stages[place] + 1];
    card.style.gridArea = (isAcross ? cell : cell.reverse()).join(" / ");
  });
  const links = svg("svg", { "aria-hidden": true });
  section.className = isAcross ? "across" : "down";
  section.replaceChildren(links, ...cards);
  nodes.forEach((node, place) => {
    const takesLetters = node.letters_of !== null;
    for (const input of node.inputs) {
      const kind = takesLetters ? "link letters" : "link";
      links.append(arrow(cards[input], cards[place], isAcross !== takesLetters, kind));
    }
  });
}
