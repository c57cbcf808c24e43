// The chosen frame's picture. Its layers are those of the gallery, which holds them for readers without scripts too.
let wantedLayer = "after";
const nearestPictured = () => leastBy(picturedRows, (row) => Math.abs(rows.time[row] - rows.time[chosen]));
const isEnlarged = () => document.documentElement.classList.contains("enlarged");

function showPicture() {
  const row = shotElements.has(chosen) ? chosen : nearestPictured();
  const shot = shotElements.get(row);
  const mapLayer = shot.querySelector(`.${wantedLayer}`) ?? shot.querySelector(".after, .before");
  byId("map-layer").hidden = !mapLayer;
  if (mapLayer) Object.assign(byId("map-layer"), { src: mapLayer.src, alt: mapLayer.alt });
  byId("events-layer").src = shot.querySelector(".events").src;
  byId("events-layer").hidden = !byId("show-events").checked;
  for (const name of ["before", "after"]) {
    byId(name).disabled = !shot.querySelector(`.${name}`);
    byId(name).ariaPressed = Boolean(mapLayer?.classList.contains(name));
  }
  showDots(mapLayer?.classList.contains("after") ? dots[row] : undefined);

  byId("stage").classList.toggle("elsewhere", row !== chosen);
  byId("nearest").hidden = row === chosen;
  byId("nearest").textContent = `This frame has no picture.\nGo to frame ${rows.frame[row]}, at ${timeText(row)}`;
  for (const [each, element] of shotElements) element.ariaCurrent = each === chosen;
  byId("gallery").scrollLeft = shot.offsetLeft - (byId("gallery").clientWidth - shot.offsetWidth) / 2;
}

function showDots(points) {
  byId("show-dots").disabled = !points;
  byId("dots").replaceChildren();
  if (!points || !byId("show-dots").checked) return;
  for (const [cx, cy, weight] of points) addSvg(byId("dots"), "circle", { cx, cy, r: 1 + weight / 25 });
}

function showLayer(name) {
  wantedLayer = name;
  showPicture();
}

const flip = () => showLayer(wantedLayer === "after" ? "before" : "after");

function setEnlarged(enlarged) {
  const root = document.documentElement;
  root.style.setProperty("--bar-height", `${byId("bar").offsetHeight}px`);
  root.classList.toggle("enlarged", enlarged);
  byId("enlarge").textContent = enlarged ? "Close" : "Enlarge";
  byId("pane").scrollLeft = (byId("pane").scrollWidth - byId("pane").clientWidth) / 2;
}

for (const name of ["before", "after"]) byId(name).addEventListener("click", () => showLayer(name));
for (const name of ["show-events", "show-dots"]) byId(name).addEventListener("change", showPicture);
byId("enlarge").addEventListener("click", () => setEnlarged(!isEnlarged()));
byId("stage").addEventListener("click", () => {
  if (!shotElements.has(chosen)) choose(nearestPictured());
  else if (isEnlarged()) flip();
  else setEnlarged(true);
});
for (const shot of shotElements.values()) {
  shot.addEventListener("click", () => byId("pane").scrollIntoView({ block: "nearest" }));
}
Object.assign(keyActions, { f: flip, e: () => setEnlarged(!isEnlarged()), Escape: () => setEnlarged(false) });
choiceListeners.push(showPicture);
