// Charts over one shared stretch of time, drawn in pixels so that their text is the same size on any screen.
const MARGIN = { left: 52, right: 10, top: 8, bottom: 30 };
const DENSE_DOTS = 300;
// One lost frame can be a thousand times as far off as the rest, and would flatten them on a linear axis.
const LOGARITHMIC_PAST_MEDIANS = 25;

// The first series that the run has is drawn as dots, in the colours of the frames' kinds.
const CHARTS = [
  { id: "position", title: "Position", unit: "cm", sizes: true, series: { errorCm: "error", sigmaCm: "sigma" } },
  { id: "rotation", title: "Rotation", unit: "degrees", sizes: true, series: { errorDeg: "error", sigmaDeg: "sigma" } },
  { id: "height", title: `Height along ${plan.up[1]}`, unit: "m", series: { height: "pose", trueHeight: "truth" }, crosses: "guessHeight" },
  { id: "speed", title: "Speed", unit: "m/s", series: { speed: "speed" } },
  { id: "confirmed", title: "Since the map confirmed the track", unit: "s", series: { sinceConfirmed: "since" } },
  { id: "probability", title: "Chance that the pose is right", unit: "%", series: { probability: "chance" } },
  { id: "solve", title: "Time to solve", unit: "ms", sizes: true, series: { solveMs: "time" } },
];

const wholeTime = padded(rows.time[0], rows.time.at(-1), 0.015);
let shownTime = wholeTime;

function padded(low, high, share) {
  const pad = (high - low) * share || Math.max(Math.abs(low) * 0.01, 0.05);
  return [low - pad, high + pad];
}

// Between two powers of ten: 1, 3, 10 and so on over a short range, and only some powers over a long one.
function logarithmicTicks(low, high) {
  const digits = high - low < 3 ? [1, 3] : [1];
  const values = [];
  for (let power = Math.floor(low); power <= high; power += Math.ceil((high - low) / 6)) {
    values.push(...digits.map((digit) => Number(`${digit}e${power}`)));
  }
  return values.filter((value) => value >= 10 ** low && value <= 10 ** high).map((value) => ({ value, text: String(value) }));
}

// Gives the share of the chart's height at which a value lies, and the ticks.
function valueAxis(values, areSizes) {
  const sorted = Float64Array.from(values).sort();
  const positive = sorted.filter((value) => value > 0);
  if (areSizes && positive.at(-1) > LOGARITHMIC_PAST_MEDIANS * positive[positive.length >> 1]) {
    const [low, high] = padded(Math.log10(positive[0]), Math.log10(positive.at(-1)), 0.06);
    return { shareOf: (value) => (Math.log10(Math.max(value, positive[0])) - low) / (high - low), ticks: logarithmicTicks(low, high) };
  }
  const [low, high] = padded(areSizes ? 0 : sorted[0], sorted.at(-1), 0.06);
  return { shareOf: (value) => (value - low) / (high - low), ticks: roundTicks(low, high, 5) };
}

class Chart {
  constructor({ id, title, unit, sizes, series, crosses }) {
    this.unit = unit;
    this.areSizes = sizes;
    this.names = { ...series, ...(crosses && { [crosses]: guessName }) };
    [this.dotted, this.lined] = Object.keys(series).filter((column) => rows[column]);
    this.crossed = rows[crosses] && crosses;
    this.columns = [this.dotted, this.lined, this.crossed].filter(Boolean);

    const figure = addHtml(byId("charts"), "figure");
    const single = this.columns.length === 1 && Object.keys(series).length > 1 && sizes;
    const caption = addHtml(figure, "figcaption", `${title}${single ? ` ${series[this.dotted]}` : ""}, ${unit}`);
    const symbols = { [this.dotted]: "●", [this.lined]: "—", [this.crossed]: "×" };
    for (const column of this.columns.length > 1 ? this.columns : []) {
      addHtml(caption, "span", this.names[column], "note").dataset.symbol = symbols[column];
    }
    this.svg = addSvg(figure, "svg", { id: `chart-${id}`, role: "img", "aria-label": caption.textContent });
    this.svg.addEventListener("click", (event) => choose(this.rowAt(...pointerIn(this.svg, event))));
    this.svg.addEventListener("pointermove", (event) => event.buttons && choose(this.rowAt(...pointerIn(this.svg, event))));
    addTooltip(this.svg, (x, y) => this.valuesOf(this.rowAt(x, y)));
  }

  draw() {
    const { width, height } = this.svg.getBoundingClientRect();
    const [start, end] = shownTime;
    this.bottom = height - MARGIN.bottom;
    this.shown = everyRow.filter((row) => rows.time[row] >= start && rows.time[row] <= end);
    const values = this.columns.flatMap((column) => this.shown.map((row) => rows[column][row])).filter((value) => value !== null);
    const axis = valueAxis(values.length ? values : [1], this.areSizes);
    const left = Math.max(MARGIN.left, ...axis.ticks.map(({ text }) => 8 * text.length + 8));
    const right = width - MARGIN.right;
    this.xOf = (seconds) => left + ((right - left) * (seconds - start)) / (end - start);
    this.yOf = (value) => this.bottom - (this.bottom - MARGIN.top) * axis.shareOf(value);

    this.svg.replaceChildren();
    this.svg.classList.toggle("dense", this.shown.length > DENSE_DOTS);
    for (const { value, text } of axis.ticks) {
      addSvg(this.svg, "path", { class: "grid", d: `M${left} ${this.yOf(value)}H${right}` });
      addSvg(this.svg, "text", { class: "value", x: left - 6, y: this.yOf(value) + 4, "text-anchor": "end" }, text);
    }
    for (const { value, text } of roundTicks(start, end, (right - left) / (52 + 8 * end.toFixed(0).length))) {
      addSvg(this.svg, "path", { class: "grid", d: `M${this.xOf(value)} ${MARGIN.top}V${this.bottom}` });
      const anchor = this.xOf(value) > width - 24 ? "end" : "middle";
      addSvg(this.svg, "text", { class: "time", x: this.xOf(value), y: height - 6, "text-anchor": anchor }, `${text} s`);
    }
    this.drawSeries();
    this.cursor = addSvg(this.svg, "path", { class: "cursor" });
    this.markChosen();
  }

  drawSeries() {
    if (this.lined) {
      const steps = this.shown.map((row, index) => {
        const point = this.pointOf(this.lined, row);
        return point ? `${index && cell(this.lined, row - 1) !== null ? "L" : "M"}${point}h0.01` : "";
      });
      addSvg(this.svg, "path", { class: "line", d: steps.join("") });
    }
    if (this.crossed) {
      const points = this.shown.map((row) => this.pointOf(this.crossed, row)).filter(Boolean);
      addSvg(this.svg, "path", { class: "guess", d: [...new Set(points.map(crossAt))].join("") });
    }
    for (const kind of Object.keys(labels)) {
      const points = this.shown.filter((row) => rows.kind[row] === kind).map((row) => this.dotOf(row)).filter(Boolean);
      const marks = new Set(points.map((point) => `M${point}h0`));
      if (marks.size) addSvg(this.svg, "path", { class: `dots ${kind}`, d: [...marks].join("") });
    }
  }

  pointOf(column, row) {
    const value = rows[column][row];
    return value === null ? null : [this.xOf(rows.time[row]), this.yOf(value)].map((pixels) => Math.round(2 * pixels) / 2);
  }

  dotOf(row) {
    return rows.solved[row] ? this.pointOf(this.dotted, row) : [Math.round(this.xOf(rows.time[row])), this.bottom + 6];
  }

  // By time; height only decides among frames that are within a few pixels of one another, so that a spike can be hit.
  rowAt(x, y) {
    const distance = (row) => Math.abs(this.xOf(rows.time[row]) - x) + 0.04 * Math.abs((this.dotOf(row)?.[1] ?? this.bottom) - y);
    return leastBy(this.shown, distance) ?? chosen;
  }

  valuesOf(row) {
    const known = this.columns.filter((column) => rows[column][row] !== null);
    return [frameText(row), ...known.map((column) => `${this.names[column]} ${rows[column][row]} ${this.unit}`)];
  }

  markChosen() {
    this.cursor?.setAttribute("d", `M${this.xOf(rows.time[chosen])} ${MARGIN.top - 4}V${this.bottom + 10}`);
  }
}

const charts = CHARTS.filter(({ series }) => Object.keys(series).some((column) => rows[column])).map((chart) => new Chart(chart));
const drawCharts = () => charts.forEach((chart) => chart.draw());

// Around the chosen frame, and never fewer than a handful of frames.
function showSeconds(seconds) {
  const whole = wholeTime[1] - wholeTime[0];
  const length = clamp(seconds, Math.min((5 * whole) / everyRow.length, whole), whole);
  const start = clamp(rows.time[chosen] - length / 2, wholeTime[0], wholeTime[1] - length);
  shownTime = [start, start + length];
  drawCharts();
}

const shownSeconds = () => shownTime[1] - shownTime[0];
byId("time-in").addEventListener("click", () => showSeconds(shownSeconds() / 3));
byId("time-out").addEventListener("click", () => showSeconds(shownSeconds() * 3));
byId("time-all").addEventListener("click", () => showSeconds(Infinity));
new ResizeObserver(drawCharts).observe(byId("charts"));
choiceListeners.push((row) => {
  if (rows.time[row] < shownTime[0] || rows.time[row] > shownTime[1]) showSeconds(shownSeconds());
  charts.forEach((chart) => chart.markChosen());
});
