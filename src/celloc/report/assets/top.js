// The view from above. The map and the poses are in #ground, in metres; what keeps its size is in #overlay, in pixels.
const topView = byId("top");
const MAX_ELLIPSES = 150;
const MAX_GUESS_MARKS = 1500;
const MIN_METRES_PER_PIXEL = 0.0005;
const EDGE_PIXELS = 26;
const DRAG_PIXELS = 4;
const APART_PIXELS = 6;
const placedRows = everyRow.filter((row) => cell("place", row));
let camera = null; // The place at the view's middle, and its scale.

let knownSize = null; // Asking the browser for each of many thousand points is slow.
const viewSize = () => (knownSize ??= [topView.clientWidth, topView.clientHeight]);
const pixelOf = (place) => place.map((metres, axis) => (metres - camera.centre[axis]) / camera.metresPerPixel + viewSize()[axis] / 2);
const placeOf = (pixel) => pixel.map((pixels, axis) => camera.centre[axis] + (pixels - viewSize()[axis] / 2) * camera.metresPerPixel);
const gap = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
const spreadOut = (items, most) => items.filter((_, index) => index % Math.ceil(items.length / most) === 0);

function fit([left, top, width, height]) {
  const [columns, lines] = viewSize();
  camera = { centre: [left + width / 2, top + height / 2], metresPerPixel: Math.max(width / columns, height / lines) };
  drawTop();
}

// Scale by `factor`, and bring the place that was at one pixel to another.
function moveView(from, to, factor = 1) {
  const held = placeOf(from);
  const widest = (4 * Math.max(plan.everything[2], plan.everything[3])) / Math.min(...viewSize());
  camera.metresPerPixel = clamp(camera.metresPerPixel / factor, MIN_METRES_PER_PIXEL, widest);
  camera.centre = placeOf(to).map((metres, axis) => camera.centre[axis] + held[axis] - metres);
  drawTop();
}

// Around the chosen frame if it is in view.
function zoomTop(factor) {
  const pixel = cell("place", chosen) && pixelOf(rows.place[chosen]);
  const anchor = pixel && isInView(pixel) ? pixel : viewSize().map((side) => side / 2);
  moveView(anchor, anchor, factor);
}

const isInView = (pixel) => pixel.every((value, axis) => value >= 0 && value <= viewSize()[axis]);
const atEdge = (pixel) => (isInView(pixel) ? pixel : pixel.map((value, axis) => clamp(value, EDGE_PIXELS, viewSize()[axis] - EDGE_PIXELS)));

function drawTop() {
  const size = viewSize();
  byId("ground").setAttribute("viewBox", [...placeOf([0, 0]), ...size.map((side) => side * camera.metresPerPixel)].join(" "));
  const drawing = document.createDocumentFragment();
  drawCoordinates(drawing, size);
  drawEllipses(drawing);
  drawGuesses(drawing);
  drawChosen(drawing);
  byId("overlay").replaceChildren(drawing);
}

function drawCoordinates(drawing, [width, height]) {
  const corners = [placeOf([0, 0]), placeOf([width, height])];
  const labelPixels = 60 + 7 * Math.abs(coordinateOf(0, camera.centre[0])).toFixed(0).length;
  for (const [axis, side] of [width, height].entries()) {
    const [low, high] = corners.map((corner) => coordinateOf(axis, corner[axis])).sort((a, b) => a - b);
    const name = plan.axes[axis].name[1];
    for (const { value, text } of roundTicks(low, high, side / labelPixels)) {
      const metres = axisSign(axis) * (value - plan.axes[axis].centre);
      const at = pixelOf([metres, metres])[axis];
      addSvg(drawing, "path", { class: "grid", d: axis ? `M0 ${at}H${width}` : `M${at} 0V${height}` });
      const fits = axis ? at > 16 && at < height - 20 : at < width - labelPixels + 30;
      if (fits) addSvg(drawing, "text", { class: "coordinate", x: axis ? 4 : at + 3, y: axis ? at - 3 : height - 5 }, `${name} ${text}`);
    }
  }
  const metres = roundStep((width * camera.metresPerPixel) / 10);
  addSvg(drawing, "path", { class: "scale", d: `M${width - 12} 20v5h${-metres / camera.metresPerPixel}v-5` });
  addSvg(drawing, "text", { id: "scale", x: width - 16, y: 18, "text-anchor": "end" }, `${Number(metres.toPrecision(1))} m`);
}

function drawEllipses(drawing) {
  const shown = placedRows.filter((row) => cell("ellipse", row) && isInView(pixelOf(rows.place[row])));
  for (const row of spreadOut(shown, MAX_ELLIPSES)) {
    const [short, long, tilt] = rows.ellipse[row];
    const transform = `translate(${pixelOf(rows.place[row])}) rotate(${(tilt * 180) / Math.PI})`;
    addSvg(drawing, "ellipse", { class: rows.kind[row], rx: short / camera.metresPerPixel, ry: long / camera.metresPerPixel, transform });
  }
}

// A guess that cannot be right stays at the view's edge when it is out of sight.
const misplacedPixels = () => misplaced.flatMap((group) => group.rows.map((row) => ({ row, symbol: group.symbol, pixel: atEdge(pixelOf(rows.guessPlace[row])) })));

function drawGuesses(drawing) {
  const standsApart = (row) => gap(pixelOf(rows.guessPlace[row]), pixelOf(rows.place[row])) > APART_PIXELS;
  const pixels = everyRow.filter((row) => cell("guessPlace", row) && standsApart(row)).map((row) => pixelOf(rows.guessPlace[row]));
  const crosses = spreadOut(pixels.filter(isInView), MAX_GUESS_MARKS).map(crossAt);
  addSvg(drawing, "path", { class: "guess", d: crosses.join("") });
  for (const { symbol, pixel } of misplacedPixels()) addSvg(drawing, "text", { class: "symbol", x: pixel[0], y: pixel[1] }, symbol);
}

const crossAt = ([x, y]) => `M${x - 3} ${y - 3}l6 6m0 -6l-6 6`;

function drawChosen(drawing) {
  if (!cell("place", chosen)) return;
  const transform = `translate(${pixelOf(rows.place[chosen])}) rotate(${rows.heading[chosen]})`;
  addSvg(drawing, "path", { class: "sight", d: "M0 0L35 -20A40 40 0 0 1 35 20z", transform });
  addSvg(drawing, "circle", { class: "camera", r: 6, transform });
}

function rowNear(x, y) {
  const marks = [...misplacedPixels(), ...placedRows.map((row) => ({ row, pixel: pixelOf(rows.place[row]) }))];
  return leastBy(marks, ({ pixel }) => gap(pixel, [x, y]))?.row ?? chosen;
}

function followChosen(row) {
  if (!camera) return fit(plan.opening);
  if (cell("place", row) && !isInView(pixelOf(rows.place[row]))) camera.centre = rows.place[row];
  drawTop();
}

let drag = null;
topView.addEventListener("pointerdown", (event) => {
  drag = { start: pointerIn(topView, event), last: pointerIn(topView, event), moved: false };
  if (event.pointerType !== "touch") topView.setPointerCapture(event.pointerId);
});
topView.addEventListener("pointermove", (event) => {
  if (!drag || !event.buttons || event.pointerType === "touch") return;
  const at = pointerIn(topView, event);
  drag.moved ||= gap(at, drag.start) > DRAG_PIXELS;
  moveView(drag.last, at);
  drag.last = at;
});
topView.addEventListener("click", (event) => drag?.moved || choose(rowNear(...pointerIn(topView, event))));

// The wheel alone scrolls the page. A touchpad's pinch comes as the wheel with Ctrl.
topView.addEventListener("wheel", (event) => {
  if (!event.ctrlKey && !event.metaKey) return;
  event.preventDefault();
  const at = pointerIn(topView, event);
  moveView(at, at, Math.exp(clamp(-event.deltaY, -30, 30) / 100));
}, { passive: false });

let pinch = null;
for (const type of ["touchstart", "touchmove", "touchend"]) {
  topView.addEventListener(type, (event) => {
    const previous = pinch;
    pinch = null;
    if (event.touches.length !== 2) return;
    if (event.cancelable) event.preventDefault();
    const [a, b] = [...event.touches].map((touch) => pointerIn(topView, touch));
    pinch = { middle: [(a[0] + b[0]) / 2, (a[1] + b[1]) / 2], gap: gap(a, b) };
    if (previous) moveView(previous.middle, pinch.middle, pinch.gap / previous.gap);
  }, { passive: false });
}

addTooltip(topView, (x, y) => {
  const coordinates = placeOf([x, y]).map((metres, axis) => `${plan.axes[axis].name[1]} ${coordinateOf(axis, metres).toFixed(2)}`);
  return [coordinates.join(", "), `Nearest: ${frameText(rowNear(x, y))}`];
});
byId("top-in").addEventListener("click", () => zoomTop(2));
byId("top-out").addEventListener("click", () => zoomTop(0.5));
byId("top-opening").addEventListener("click", () => fit(plan.opening));
byId("top-everything").addEventListener("click", () => fit(plan.everything));
new ResizeObserver(() => {
  knownSize = null;
  drawTop();
}).observe(topView);
choiceListeners.push(followChosen);
