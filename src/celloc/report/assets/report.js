const { rows, shots, map } = JSON.parse(document.getElementById("data").textContent);
const everyRow = [...rows.status.keys()];
const slider = document.getElementById("slider");
const MAX_ELLIPSES = 400;

function add(parent, tag, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

// One path for each status, with the trusted dots at the bottom so that they hide no other.
function addDots(svg, which, placeOf) {
  for (const status of new Set(["ok", ...rows.status])) {
    const dots = which.filter((row) => rows.status[row] === status).map((row) => `M${placeOf(row)}h0`);
    if (dots.length) add(svg, "path", { class: `dots ${status}`, d: dots.join("") });
  }
}

// The largest of 1, 2, 5, 10, 20 and so on that is at most the limit.
function roundStep(limit) {
  const power = 10 ** Math.floor(Math.log10(limit));
  return power * [5, 2, 1].find((digit) => digit * power <= limit * 1.001);
}

const short = (value) => String(Number(value.toPrecision(3)));
const pointer = (svg, event) => new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());

// This and drawChart return a function that marks a row.
function drawTopView() {
  const svg = document.getElementById("top");
  const [width, height] = map.size;
  const whole = { x: -width / 2, y: -height / 2, width, height };
  add(svg, "image", { href: map.picture, preserveAspectRatio: "none", ...whole });
  const truth = rows.truePlace.filter((place) => place[0] !== null);
  if (truth.length) add(svg, "path", { class: "truth", d: `M${truth.join("L")}` });
  const solved = everyRow.filter((row) => rows.hasPose[row]);
  for (const row of solved.filter((_, index) => index % Math.ceil(solved.length / MAX_ELLIPSES) === 0)) {
    const [rx, ry, tilt] = rows.ellipse[row];
    add(svg, "ellipse", { class: rows.status[row], rx, ry, transform: `translate(${rows.place[row]}) rotate(${tilt})` });
  }
  addDots(svg, everyRow.filter((row) => rows.place[row][0] !== null), (row) => rows.place[row]);
  const cursor = add(svg, "path", { class: "cursor" });
  const overlay = add(svg, "svg", { viewBox: "0 0 600 450" });
  const scaleBar = add(overlay, "path", { class: "scale" });
  const scaleText = add(overlay, "text", { x: 14, y: 430, class: "name" });

  let box, marked;
  function show(newBox, row = marked) {
    [box, marked] = [newBox, row];
    svg.setAttribute("viewBox", `${box.x} ${box.y} ${box.width} ${box.height}`);
    for (const [name, value] of Object.entries(box)) overlay.setAttribute(name, value);
    const metres = roundStep(box.width / 5);
    scaleBar.setAttribute("d", `M14 436h${(600 * metres) / box.width}`);
    scaleText.textContent = `${short(metres)} m`;
    if (marked === undefined) return;
    const [x, y] = rows.heading[marked].map((value) => (value * box.width) / 25);
    cursor.setAttribute("d", `M${rows.place[marked]}l${x - y / 2} ${y + x / 2}l${y} ${-x}z`);
  }
  svg.addEventListener("wheel", (event) => {
    event.preventDefault();
    const at = pointer(svg, event);
    const zoom = Math.min(event.deltaY < 0 ? 0.8 : 1.25, width / box.width);
    const [x, y] = [at.x - (at.x - box.x) * zoom, at.y - (at.y - box.y) * zoom];
    show({ x, y, width: box.width * zoom, height: box.height * zoom });
  });
  svg.addEventListener("pointermove", (event) => {
    const metres = box.width / svg.clientWidth;
    if (event.buttons) show({ ...box, x: box.x - event.movementX * metres, y: box.y - event.movementY * metres });
  });
  svg.addEventListener("dblclick", () => show(whole));
  show(whole);
  return (row) => show(box, row);
}

// Logarithmic, since one lost frame is a thousand times as far off as the rest.
function drawChart(name, values) {
  const known = everyRow.filter((row) => values[row] > 0);
  if (!known.length) return () => {};
  const [left, right, top, bottom] = [56, 628, 20, 72];
  const svg = add(document.getElementById("charts"), "svg", { viewBox: "0 0 640 98", role: "img", "aria-label": name });
  const powers = known.map((row) => Math.log10(values[row])).sort((a, b) => a - b);
  const low = Math.floor(powers[0]);
  const high = Math.max(Math.ceil(powers.at(-1)), low + 1);
  const span = rows.seconds.at(-1) || 1;
  const xOf = (seconds) => left + ((right - left) * seconds) / span;
  const yOf = (power) => bottom - ((bottom - top) * (power - low)) / (high - low);

  add(svg, "text", { x: left, y: 12, class: "name" }, name);
  for (let power = low; power <= high; power += Math.ceil((high - low) / 3)) {
    add(svg, "path", { class: "grid", d: `M${left} ${yOf(power)}H${right}` });
    add(svg, "text", { x: left - 6, y: yOf(power) + 4, "text-anchor": "end" }, short(10 ** power));
  }
  const step = roundStep(span / 4);
  for (let seconds = 0; seconds <= span * 1.001; seconds += step) {
    add(svg, "path", { class: "grid", d: `M${xOf(seconds)} ${top}V${bottom}` });
    add(svg, "text", { x: xOf(seconds), y: bottom + 20, "text-anchor": "middle" }, short(seconds));
  }
  const drawn = everyRow.filter((row) => values[row] > 0 || !rows.hasPose[row]);
  addDots(svg, drawn, (row) => [xOf(rows.seconds[row]), values[row] > 0 ? yOf(Math.log10(values[row])) : bottom + 6]);
  const cursor = add(svg, "path", { class: "cursor" });
  svg.addEventListener("click", (event) => {
    const distances = shots.map((shot) => Math.abs(xOf(rows.seconds[shot.row]) - pointer(svg, event).x));
    if (shots.length) showShot(distances.indexOf(Math.min(...distances)));
  });
  return (row) => cursor.setAttribute("d", `M${xOf(rows.seconds[row])} ${top}V${bottom}`);
}

function showShot(index) {
  const shot = shots[index];
  const status = rows.status[shot.row];
  const pair = (name, [cm, degrees]) => cm !== null && `${name} ${cm.toFixed(1)} cm, ${degrees.toFixed(2)}°`;
  slider.value = index;
  document.getElementById("frame").textContent = [
    `${rows.time[shot.row].toFixed(3)} s`,
    status === "ok" ? "trusted" : `${status}: ${shot.reason}`,
    pair("sigma", rows.sigma[shot.row]),
    pair("error", rows.error[shot.row]),
  ].filter(Boolean).join(" · ");
  for (const name of ["before", "after", "weights"]) {
    const image = document.getElementById(name);
    if (shot[name]) image.src = shot[name];
    else image.removeAttribute("src");
  }
  for (const mark of markers) mark(shot.row);
}

const markers = [
  drawTopView(),
  drawChart("Position error, cm", rows.error.map((pair) => pair[0])),
  drawChart("Rotation error, degrees", rows.error.map((pair) => pair[1])),
  drawChart("Position sigma, cm", rows.sigma.map((pair) => pair[0])),
  drawChart("Rotation sigma, degrees", rows.sigma.map((pair) => pair[1])),
  drawChart("Time to solve, ms", rows.solveMs),
];
if (shots.length) {
  slider.addEventListener("input", () => showShot(Number(slider.value)));
  showShot(0);
}
