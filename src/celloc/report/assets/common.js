// The data, and what all parts of the page draw with. A row is a frame's place in the columns of `rows`.
const { rows, frameCount, worst, dots, plan, labels, misplaced, guessName } = JSON.parse(document.getElementById("data").textContent);
const everyRow = [...rows.frame.keys()];
const byId = (id) => document.getElementById(id);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
document.documentElement.classList.remove("static");

// Null where the frame, or the whole run, has no such value.
const cell = (column, row) => rows[column]?.[row] ?? null;

function addSvg(parent, tag, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

function addHtml(parent, tag, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

// The smallest of 1, 2, 5, 10, 20 and so on that is at least this.
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((digit) => digit * power >= least);
}

// At most `most` + 1 round values between two bounds, each with its text.
function roundTicks(low, high, most) {
  const step = roundStep((high - low) / Math.max(most, 1));
  const decimals = clamp(Math.ceil(-Math.log10(step)), 0, 8);
  const ticks = [];
  for (let count = Math.ceil(low / step); count * step <= high; count++) {
    ticks.push({ value: count * step, text: (count * step + 0).toFixed(decimals) });
  }
  return ticks;
}

function leastBy(items, measure) {
  let best = null;
  let least = Infinity;
  for (const item of items) {
    const value = measure(item);
    if (value < least) [best, least] = [item, value];
  }
  return best;
}

function pointerIn(element, pointer) {
  const { left, top } = element.getBoundingClientRect();
  return [pointer.clientX - left, pointer.clientY - top];
}

const distanceText = (cm) => (cm < 100 ? `${cm.toFixed(1)} cm` : `${(cm / 100).toFixed(2)} m`);
const timeText = (row) => `${rows.time[row].toFixed(3)} s`;
const frameText = (row) => `Frame ${rows.frame[row]} · ${timeText(row)} · ${labels[rows.kind[row]]}`;

// `name` is "error" or "sigma".
function sizesText(name, row) {
  const cm = cell(`${name}Cm`, row);
  return cm === null ? null : `${distanceText(cm)}, ${cell(`${name}Deg`, row).toFixed(2)}°`;
}

// `linesAt` gives the tooltip's lines for a point in the element.
function addTooltip(element, linesAt) {
  const tooltip = byId("tooltip");
  element.addEventListener("pointermove", (event) => {
    if (event.pointerType === "touch") return;
    tooltip.textContent = linesAt(...pointerIn(element, event)).join("\n");
    tooltip.hidden = false;
    tooltip.style.left = `${Math.min(event.clientX + 14, innerWidth - tooltip.offsetWidth - 8)}px`;
    tooltip.style.top = `${Math.max(event.clientY - tooltip.offsetHeight - 10, 4)}px`;
  });
  element.addEventListener("pointerleave", () => (tooltip.hidden = true));
}
