// Everything from the status goes into the page as text, never as markup.
"use strict";

const REFRESH_MS = 2000;
const SVG = "http://www.w3.org/2000/svg";

function make(tag, children = [], attributes = {}, namespace = "http://www.w3.org/1999/xhtml") {
  const element = document.createElementNS(namespace, tag);
  element.append(...[children].flat());
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

function scaled(number, unit = "", base = 1000) {
  const prefixes = base === 1000 ? ["", "k", "M", "G", "T", "P", "E"] : ["", "Ki", "Mi", "Gi", "Ti", "Pi"];
  const step = Math.max(0, Math.min(prefixes.length - 1, Math.floor(Math.log(number) / Math.log(base))));
  const gap = step > 0 && unit.length > 3 ? " " : "";
  return `${Number((number / base ** step).toPrecision(4))} ${prefixes[step]}${gap}${unit}`.trim();
}

function duration(seconds) {
  const units = [["days", 86400], ["h", 3600], ["min", 60]];
  const [name, size] = units.find(([, size]) => seconds >= 2 * size) ?? ["s", 1];
  return `${Math.round(seconds / size)} ${name}`;
}

// A column that is null in every row is left out.
function table(things, columns) {
  if (things.length === 0) return "";
  const shown = Object.entries(columns).filter(([, cell]) => things.some((thing) => cell(thing) != null));
  const row = (thing) => make("tr", shown.map(([label, cell]) => make("td", cell(thing) ?? (label && "-"), { "data-label": label })));
  return make("table", [make("thead", make("tr", shown.map(([label]) => make("th", label)))), make("tbody", things.map(row))]);
}

const state = (thing) => make("span", thing.state, { class: thing.state });
const shares = (thing) => `${thing.accepted} / ${thing.rejected} / ${thing.stale}`;
const ifKnown = (value, show) => (value == null ? null : show(value));
const figureText = (figure) => [figure.text, make("small", figure.remark ?? "")];

// A column for each figure that any of the devices has.
function figureColumns(devices) {
  const cell = (label) => (device) => ifKnown(device.figures?.find((figure) => figure.label === label), figureText);
  return Object.fromEntries(devices.flatMap((device) => device.figures ?? []).map(({ label }) => [label, cell(label)]));
}

// The page's own address may hold a login, which fetch refuses.
const apiAddress = (name) => new URL(`api/v1/${name}`, location.origin + location.pathname);

async function send(command, body) {
  const show = (textContent, className) => Object.assign(document.getElementById("reply"), { textContent, className });
  try {
    const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
    const { result, error } = await (await fetch(apiAddress(command), request)).json();
    show(error ?? result, error ? "failed" : "healthy");
  } catch {
    show("the command got no answer", "failed");
  }
  await refresh();
}

// Its id lets it keep the focus when the page is drawn again.
function button(label, command, body = {}) {
  const element = make("button", label, { id: JSON.stringify([body.profile, body.server]) });
  element.addEventListener("click", () => send(command, body));
  return element;
}

function graph({ history, credited_rate: credited, unit }) {
  if (history.length < 2 || history.every(([, rate]) => rate === 0)) return "";
  const [first, last] = [history[0][0], history.at(-1)[0]];
  const peak = Math.max(...history.map(([, rate]) => rate));
  const y = (rate) => 100 - (90 * rate) / (Math.max(peak, credited ?? 0) || 1);
  const points = history.map(([time, rate]) => `${(100 * (time - first)) / (last - first)},${y(rate)}`).join(" ");
  const shapes = [make("polygon", [], { points: `0,100 ${points} 100,100` }, SVG), make("polyline", [], { points }, SVG)];
  if (credited) shapes.push(make("line", [], { x1: 0, x2: 100, y1: y(credited), y2: y(credited) }, SVG));
  const caption = `The last ${duration(last - first)}, up to ${scaled(peak, unit)}${credited ? "; dashed: credited" : ""}`;
  const picture = make("svg", shapes, { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": caption }, SVG);
  return make("figure", [picture, make("figcaption", caption)]);
}

function showMiner(miner, control) {
  const profile = miner.name;
  const rate = (amount) => scaled(amount, miner.unit);
  const figures = Object.entries({
    Rate: rate(miner.rate),
    Average: rate(miner.average_rate),
    "Credited by the pool": ifKnown(miner.credited_rate, rate),
    "Accepted / rejected / stale": shares(miner),
    Blocks: miner.blocks,
    "A block every": ifKnown(miner.seconds_per_block, duration),
    ...Object.fromEntries((miner.figures ?? []).map((figure) => [figure.label, figureText(figure)])),
  }).filter(([, value]) => value != null);
  const devices = table(miner.devices, {
    Device: (device) => [device.device, make("small", device.name), ...device.faults.map((fault) => make("small", fault, { class: "degraded" }))],
    State: state,
    Rate: (device) => rate(device.rate),
    Shares: shares,
    Errors: (device) => device.hardware_errors,
    Restarts: (device) => device.restarts || null,
    Temperature: (device) => ifKnown(device.temperature, (celsius) => `${Math.round(celsius)} °C`),
    Power: (device) => ifKnown(device.power, (watts) => `${Math.round(watts)} W`),
    Fan: (device) => ifKnown(device.fan, (percent) => `${Math.round(percent)}%`),
    Efficiency: (device) => (miner.unit === "H/s" ? ifKnown(device.per_joule, (hashes) => scaled(hashes, "H/J")) : null),
    ...figureColumns(miner.devices),
  });
  const servers = table(miner.servers, {
    Pool: (server) => [server.server, make("small", server.reason ?? server.fault ?? "")],
    State: state,
    Difficulty: (server) => scaled(server.difficulty),
    Shares: shares,
    "": (server) => (control && server !== miner.servers[0] ? button("Use first", "server", { profile, server: server.id }) : null),
  });
  const pause = miner.paused ? button("Resume", "resume", { profile }) : button("Pause", "pause", { profile });
  return make("section", [
    make("h2", [miner.name === miner.algo ? miner.name : `${miner.name} (${miner.algo})`, control ? pause : ""]),
    ...miner.faults.map((fault) => make("p", fault, { class: "failed" })),
    make("dl", figures.map(([name, value]) => make("div", [make("dt", name), make("dd", value)]))),
    graph(miner),
    devices,
    servers,
  ]);
}

function setHealth(text, className) {
  Object.assign(document.getElementById("health"), { textContent: text, className });
}

function show(status) {
  document.getElementById("about").textContent = `${status.version}, up ${duration(status.seconds)}`;
  setHealth(status.faults.join("\n") || "healthy", status.faults.length ? "failed" : "healthy");
  const focused = document.activeElement?.id;
  document.getElementById("controls").replaceChildren(status.control?.can_reload ? button("Reload config", "reload") : "");
  document.getElementById("miners").replaceChildren(...status.miners.map((miner) => showMiner(miner, status.control)));
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  const log = document.getElementById("log");
  const isAtEnd = log.scrollTop + log.clientHeight >= log.scrollHeight - 5;
  log.textContent = status.log.join("\n");
  if (isAtEnd) log.scrollTop = log.scrollHeight;
}

async function refresh() {
  try {
    const status = await (await fetch(apiAddress("status"), { signal: AbortSignal.timeout(5000) })).json();
    // Drawing between press and release would swallow the click.
    if (!document.querySelector("button:active")) show(status);
  } catch {
    setHealth("not answering; these figures are old", "failed");
  }
}

async function keepRefreshing() {
  await refresh();
  setTimeout(keepRefreshing, REFRESH_MS);
}

keepRefreshing();
