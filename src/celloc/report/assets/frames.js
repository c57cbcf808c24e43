// The chosen frame: every way to choose it, and its numbers.
let chosen = 0;
const choiceListeners = [];

function choose(row) {
  chosen = clamp(row, 0, everyRow.length - 1);
  for (const listener of choiceListeners) listener(chosen);
}

// Pressing a button again goes on to the next of its rows.
function chooseAmong(candidates) {
  choose(candidates[(candidates.indexOf(chosen) + 1) % candidates.length]);
}

const shotElements = new Map([...document.querySelectorAll(".shot")].map((shot) => [JSON.parse(shot.dataset.rows)[0], shot]));
const picturedRows = [...shotElements.keys()];
const stretchStarts = everyRow.filter((row) => rows.kind[row] !== rows.kind[row - 1]);

// The map's coordinates of a place in the top view and a height.
function positionText([right, down], height) {
  const coordinates = { [plan.up[1]]: height };
  for (const [index, metres] of [right, down].entries()) {
    coordinates[plan.axes[index].name[1]] = coordinateOf(index, metres);
  }
  return ["x", "y", "z"].map((axis) => `${axis} ${coordinates[axis].toFixed(2)}`).join(", ");
}

const axisSign = (index) => (plan.axes[index].name[0] === "+" ? 1 : -1);
const coordinateOf = (index, metres) => plan.axes[index].centre + axisSign(index) * metres;

function numbersOf(row) {
  const withUnit = (column, decimals, unit) => (cell(column, row) === null ? null : `${cell(column, row).toFixed(decimals)}${unit}`);
  const guess = cell("guessPlace", row);
  return {
    Status: [labels[rows.kind[row]], rows.reasonTexts[rows.reason[row]]].filter(Boolean).join(": "),
    Position: rows.solved[row] ? positionText(rows.place[row], rows.height[row]) : null,
    [`The ${guessName}`]: guess && positionText(guess, rows.guessHeight[row]),
    Error: sizesText("error", row),
    Sigma: sizesText("sigma", row),
    "Chance that it is right": withUnit("probability", 1, "%"),
    Speed: withUnit("speed", 2, " m/s"),
    "Confirmed by the map": withUnit("sinceConfirmed", 2, " s ago"),
    "Time to solve": withUnit("solveMs", 0, " ms"),
  };
}

function showNumbers(row) {
  const numbers = numbersOf(row);
  const list = byId("numbers");
  list.replaceChildren();
  for (const [name, text] of Object.entries(numbers)) {
    if (text === null) continue;
    addHtml(list, "dt", name);
    addHtml(list, "dd", text);
  }
  const line = byId("frame");
  line.replaceChildren();
  const parts = [
    ["b", `Frame ${rows.frame[row]} of ${frameCount}`],
    ["span", timeText(row)],
    ["span", labels[rows.kind[row]], `key ${rows.kind[row]}`],
    ["span", numbers.Error ? `error ${numbers.Error}` : numbers.Sigma && `sigma ${numbers.Sigma}`],
    ["span", rows.reasonTexts[rows.reason[row]], "note"],
  ];
  for (const part of parts.filter(([, text]) => text)) addHtml(line, ...part).after(" ");
  byId("slider").value = row;
}

// Every stretch is at least two pixels wide, and the untrusted ones are drawn last, so that one lost frame shows.
function drawStrip() {
  const strip = byId("strip");
  strip.replaceChildren();
  const width = strip.getBoundingClientRect().width;
  const xOf = (row) => clamp((width * row) / Math.max(everyRow.length - 1, 1), 0, width);
  for (const kind of Object.keys(labels)) {
    for (const [index, start] of stretchStarts.entries()) {
      if (rows.kind[start] !== kind) continue;
      const end = index + 1 < stretchStarts.length ? xOf(stretchStarts[index + 1] - 0.5) : width;
      addSvg(strip, "rect", { class: kind, x: xOf(start - 0.5), width: Math.max(end - xOf(start - 0.5), 2), height: 12 });
    }
  }
  addSvg(strip, "path", { class: "pictured", d: picturedRows.map((row) => `M${xOf(row)} 15v4`).join("") });
}

const keyActions = {
  ArrowLeft: (event) => choose(event.shiftKey ? (picturedRows.findLast((row) => row < chosen) ?? chosen) : chosen - 1),
  ArrowRight: (event) => choose(event.shiftKey ? (picturedRows.find((row) => row > chosen) ?? chosen) : chosen + 1),
  w: () => choose(worst ?? chosen),
};
addEventListener("keydown", (event) => {
  const action = keyActions[event.key] ?? keyActions[event.key.toLowerCase()];
  if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action(event);
});

for (const button of document.querySelectorAll("[data-rows]")) {
  button.addEventListener("click", () => chooseAmong(JSON.parse(button.dataset.rows)));
}
for (const button of document.querySelectorAll("[data-kind]")) {
  button.addEventListener("click", () => chooseAmong(stretchStarts.filter((row) => rows.kind[row] === button.dataset.kind)));
}
byId("previous").addEventListener("click", () => choose(chosen - 1));
byId("next").addEventListener("click", () => choose(chosen + 1));
byId("slider").addEventListener("input", (event) => choose(Number(event.target.value)));
new ResizeObserver(drawStrip).observe(byId("timeline"));
choiceListeners.push(showNumbers);
