// Asks the job how it is once a second, and shows the answer.

import { Chart } from "./chart.js";
import { drawGraph } from "./graph.js";
import { ago, count, duration, html, rate, stateBadge } from "./parts.js";

const KEPT_SECONDS = 15 * 60;
// Rates are taken over this many seconds, which evens out batches.
const SMOOTHING = 2;
const COLOURS = 6;

const byId = (id) => document.getElementById(id);
const charts = {
  throughput: new Chart(byId("throughput"), "Nothing has been read yet."),
  pace: new Chart(byId("pace"), "No node has had to slow down for its service."),
  failures: new Chart(byId("failures"), "Nothing has failed."),
};

let live = null;
let moments = [];
let lostAt = null;

function rates(place, field) {
  return moments.map((moment, index) => {
    const earlier = moments[Math.max(0, index - SMOOTHING)];
    const gain = moment.nodes[place][field] - earlier.nodes[place][field];
    return index === 0 ? null : gain / (moment.at - earlier.at);
  });
}

function describeNodes() {
  return live.report.nodes.map((node, place) => {
    const calls = live.nodes[place].calls.toSorted((a, b) => a - b);
    const throughput = rates(place, "done");
    return {
      ...node,
      ...live.nodes[place],
      place,
      throughput,
      done: node.read - node.unsettled,
      rate: node.state === "ended" ? 0 : (throughput.at(-1) ?? 0),
      median: calls[calls.length >> 1],
      slowest: calls.at(-1),
    };
  });
}

// A headline and what follows from it.
function diagnose(nodes) {
  const latest = (node) => {
    const event = live.events.findLast((it) => it.node === node.place && it.reason);
    return event && live.report.seconds - event.at < 60 ? ` Last failure: ${event.reason}.` : "";
  };
  const setAside = nodes.reduce((sum, node) => sum + node.dead_lettered, 0);
  const letters = `Dead letters: ${count(setAside)}.`;
  const retrying = nodes.find((it) => it.state === "backing_off");
  const phases = {
    starting: ["Starting.", retrying ? `${retrying.name} cannot open its resources yet.${latest(retrying)}` : "The nodes are opening their resources."],
    paused: ["The job has been paused.", "It starts no call until it is resumed, and loses nothing by waiting."],
    stopping: ["Stopping.", "The job reads no more, and is finishing what it has."],
    stopped: ["Stopped before the input ended.", letters],
    finished: ["Finished.", letters],
    failed: ["The run has failed.", live.failure],
    unresponsive: ["The job does not respond.", "Something is blocking its runtime's threads. These figures are the last that it gave."],
  };
  if (live.status in phases) return phases[live.status];

  const node = nodes.find((it) => it.state === "paused") ?? nodes.find((it) => it.bottleneck);
  if (!node) return ["Running.", "No one node is holding up the others."];
  if (node.state === "paused") {
    return [`${node.name} is waiting out an outage.`, `Its breaker is open, and it keeps its items.${latest(node)}`];
  }
  if (node.state === "throttled") {
    const pace = node.pace === null ? "It is keeping to a wait that the service named." : `The service takes about ${rate(node.pace)} calls a second.`;
    return [`${node.name} is throttled by its service.`, pace];
  }
  if (node.role === "Source") {
    return [`The job is waiting for input from ${node.name}.`, `The other nodes keep up.${latest(node)}`];
  }
  const calls = node.median === undefined ? "" : `A call takes about ${duration(node.median)}.`;
  const quiet = node.quiet >= 10 ? ` It has finished nothing for ${duration(node.quiet)}.` : "";
  return [`${node.name} is the bottleneck.`, calls + quiet + latest(node)];
}

// For the whole input, from how fast it has been read lately.
function timeLeft(sources, share) {
  const read = (moment) => sources.reduce((sum, { place }) => sum + moment.nodes[place].done, 0);
  const [earlier, now] = [moments.at(-60) ?? moments[0], moments.at(-1)];
  const perSecond = now && (read(now) - read(earlier)) / (now.at - earlier.at);
  if (!(perSecond > 0 && share > 0 && share < 1)) return null;
  return (((read(now) + (live.report.resumed ?? 0)) / share) * (1 - share)) / perSecond;
}

function showHeader(nodes) {
  const status = lostAt ? "unreachable" : live.status;
  const lost = ["The job cannot be reached.", `It has ended, or the network is down. These figures are from ${lostAt?.toLocaleTimeString()}.`];
  const [headline, advice] = lostAt ? lost : diagnose(nodes);
  const trouble = status === "running" && ["paused", "throttled"].find((state) => nodes.some((it) => it.state === state));
  byId("status").textContent = byId("status").dataset.state = status;
  byId("summary").dataset.state = trouble || status;
  // A screen reader announces each change of the headline.
  if (byId("headline").textContent !== headline) byId("headline").textContent = headline;
  byId("advice").textContent = advice;
  document.title = `${trouble || status} · Steadline`;
  document.body.classList.toggle("stale", status === "unreachable" || status === "unresponsive");

  // The sources have units of their own, so the bar follows the one that is furthest behind.
  const sources = nodes.filter((it) => it.role === "Source");
  const share = Math.min(...sources.map((it) => it.progress ?? NaN));
  const isKnown = share <= 1;
  const left = status === "running" && trouble !== "paused" && timeLeft(sources, share);
  byId("input").hidden = !isKnown;
  byId("input").value = isKnown ? share : 0;
  const times = [
    duration(live.report.seconds),
    live.report.resumed !== null && `resumed after ${count(live.report.resumed)} items`,
    isKnown && `${Math.floor(share * 100)}% read`,
    left && `about ${duration(Math.ceil(left))} left`,
  ];
  byId("times").textContent = times.filter(Boolean).join(" · ");
}

// The stretches of time in which some node was paused or throttled.
function troubles() {
  const bands = [];
  moments.forEach(({ at, nodes }, index) => {
    const state = ["paused", "throttled"].find((state) => nodes.some((it) => it.state === state));
    const [from, last] = [moments[index - 1]?.at ?? at, bands.at(-1)];
    if (last && last.state === state && last.to === from) last.to = at;
    else if (state) bands.push({ state, from, to: at });
  });
  return bands;
}

function showCharts(nodes) {
  const [times, bands] = [moments.map((it) => it.at), troubles()];
  const plotted = nodes.filter((it) => it.role !== "Step");
  const draw = (chart, linesOf) => {
    const lines = plotted.flatMap((node, index) => linesOf(node).map((it) => ({ ...it, colour: index % COLOURS })));
    chart.draw({ times, bands, lines: lines.filter((line) => line.values.some((value) => value > 0)) });
  };
  draw(charts.throughput, (node) => (node.letters_of === null ? [{ name: node.name, values: node.throughput }] : []));
  draw(charts.pace, (node) => [{ name: node.name, values: moments.map((it) => it.nodes[node.place].pace) }]);
  draw(charts.failures, (node) => [
    { name: `${node.name}: to retry`, values: rates(node.place, "retried") },
    { name: `${node.name}: set aside`, values: rates(node.place, "set_aside"), dashed: true },
  ]);
}

const COLUMNS = {
  Node: (it) => (it.letters_of === null ? it.name : `${it.name} (letters of ${it.letters_of})`),
  State: (it) => stateBadge(it.state),
  Read: (it) => count(it.read),
  Delivered: (it) => count(it.delivered),
  "In hand": (it) => count(it.unsettled),
  Retries: (it) => count(it.retries),
  Skipped: (it) => count(it.skipped),
  "Dead letters": (it) => count(it.dead_lettered),
  "In doubt": (it) => count(it.unknown),
  "Median call": (it) => (it.median === undefined ? "–" : duration(it.median)),
  "Slowest call": (it) => (it.slowest === undefined ? "–" : duration(it.slowest)),
  "Oldest item": (it) => (it.oldest ? duration(it.oldest) : "–"),
  "Last progress": (it) => (it.done === 0 ? "–" : ago(it.quiet)),
};

function showTable(nodes) {
  const row = (tag, cells) => html("tr", {}, ...cells.map((cell) => html(tag, {}, cell)));
  const rows = nodes.map((node) => row("td", Object.values(COLUMNS).map((cell) => cell(node))));
  byId("nodes").replaceChildren(row("th", Object.keys(COLUMNS)), ...rows);
}

function showEvents(nodes) {
  const item = (event) =>
    html(
      "li",
      {},
      html("time", { class: "faint" }, ago(live.report.seconds - event.at)),
      html(
        "span",
        {},
        html("b", {}, nodes[event.node].name + (event.edge ? ` › ${event.edge}` : "")),
        ` ${event.message} `,
        event.reason && html("code", {}, event.reason),
        event.count > 1 && html("span", { class: "faint" }, ` ×${count(event.count)}`),
      ),
    );
  const none = html("li", { class: "faint" }, "None so far.");
  byId("events").replaceChildren(...(live.events.length > 0 ? live.events.toReversed().map(item) : [none]));
}

function show() {
  if (!live) return;
  const nodes = describeNodes();
  showHeader(nodes);
  drawGraph(byId("graph"), nodes);
  showCharts(nodes);
  showTable(nodes);
  showEvents(nodes);
}

async function ask(after) {
  const response = await fetch(`live.json?after=${after}`, { signal: AbortSignal.timeout(10_000) });
  return response.json();
}

async function refresh() {
  try {
    let answer = await ask(moments.at(-1)?.at ?? -1);
    if (live && answer.run !== live.run) [answer, moments] = [await ask(-1), []];
    [live, lostAt] = [answer, null];
    moments = [...moments, ...live.moments].filter((it) => it.at > live.report.seconds - KEPT_SECONDS);
  } catch {
    if (!["finished", "stopped", "failed"].includes(live?.status)) lostAt ??= new Date();
  }
  setTimeout(refresh, 1000);
  // Drawing would take away what the reader has selected to copy.
  if (getSelection().isCollapsed) show();
}

addEventListener("resize", show);
refresh();
