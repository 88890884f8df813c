"use strict";
// Stored text reaches the page only as text nodes, never as markup.

const byId = (id) => document.getElementById(id);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function once(make) {
  let made;
  return () => (made ??= make());
}

function unpack(id) {
  const bytes = Uint8Array.from(atob(byId(id).textContent), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
}

// Tables

const collator = new Intl.Collator("en", { numeric: true });

function sortBy(heading) {
  const table = heading.closest("table");
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of heading.parentElement.cells) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const isNumber = heading.classList.contains("n");
  const keyed = [...table.tBodies[0].rows].map((row) => {
    const cell = row.cells[heading.cellIndex];
    return { row, isEmpty: !cell.textContent, key: isNumber ? Number(cell.dataset.value) : cell.textContent };
  });
  const compare = isNumber ? (a, b) => a - b : collator.compare;
  keyed.sort((a, b) => a.isEmpty - b.isEmpty || sign * compare(a.key, b.key) || 0);
  table.tBodies[0].replaceChildren(...keyed.map(({ row }) => row));
}

function filterRows(listing, text) {
  const plain = (words) => words.normalize("NFKD"); // so that Pt3 finds Pt₃
  // Element symbols keep their case, or Co would find CO and Re every "reference".
  const tests = plain(text).split(/\s+/).filter(Boolean).map((word) => {
    const symbol = /^[A-Z][a-z]?$/.test(word) && new RegExp(`${word}(?![a-z])`);
    return (row, cells) => (symbol ? symbol.test(row.dataset.label ?? cells) : cells.toLowerCase().includes(word.toLowerCase()));
  });
  const rows = [...listing.querySelector("tbody").rows];
  for (const row of rows) {
    const cells = plain([...row.cells].map((cell) => cell.textContent).join(" "));
    row.hidden = !tests.every((test) => test(row, cells));
  }
  const output = listing.querySelector("output");
  output.dataset.all ??= output.value;
  output.value = tests.length ? `${rows.filter((row) => !row.hidden).length} match` : output.dataset.all;
}

// Geometry

const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
const cross = (a, b) => [0, 1, 2].map((i) => a[(i + 1) % 3] * b[(i + 2) % 3] - a[(i + 2) % 3] * b[(i + 1) % 3]);
const scaled = (a, factor) => a.map((x) => x * factor);
const unit = (a) => scaled(a, 1 / Math.hypot(...a));

// A slab lies flat with its adsorbate on top, and a small cell is repeated so that the site can be seen.
function slabAtoms(view, elements) {
  const [a, b] = view.cell.filter((_, axis) => axis !== view.across);
  const normal = unit(cross(a, b));
  const period = Math.abs(dot(view.cell[view.across], normal));
  let positions = view.positions;
  let heights = positions.map((position) => dot(position, normal));
  if (period) {
    const levels = heights.map((height) => ((height % period) + period) % period).sort((x, y) => x - y);
    const gaps = levels.map((level, i) => level - (i ? levels[i - 1] : levels.at(-1) - period));
    const bottom = levels[gaps.indexOf(Math.max(...gaps))] - 0.01;
    const across = scaled(view.cell[view.across], Math.sign(dot(view.cell[view.across], normal)));
    const turns = heights.map((height) => Math.floor((height - bottom) / period));
    positions = positions.map((position, atom) => position.map((x, k) => x - turns[atom] * across[k]));
    heights = positions.map((position) => dot(position, normal));
  }
  const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;
  const light = heights.filter((_, i) => elements[view.numbers[i]].radius < 1.1);
  const up = mean(light) < mean(heights) ? -1 : 1;
  const [east, north] = [unit(a), scaled(cross(normal, unit(a)), up)];
  const copies = (vector) => (Math.hypot(...vector) < 9 ? [0, 1] : [0]);
  // Each atom goes to its image nearest the outermost one, which keeps the adsorbate whole and off the edge.
  const centre = positions[heights.indexOf(up * Math.max(...scaled(heights, up)))];
  const duals = [cross(b, normal), cross(normal, a)].map((dual) => scaled(dual, 1 / dot(cross(a, b), normal)));
  return copies(a).flatMap((i) =>
    copies(b).flatMap((j) =>
      positions.map((position, atom) => {
        const [m, n] = duals.map((dual) => Math.round(dot(position, dual) - dot(centre, dual) + 0.05));
        const moved = position.map((x, k) => x + (i - m) * a[k] + (j - n) * b[k]);
        return { number: view.numbers[atom], x: dot(moved, east), y: dot(moved, north), z: up * heights[atom] };
      }),
    ),
  );
}

function clusterAtoms(view) {
  const size = 2.7 / view.bond; // Lennard-Jones units are drawn as large as a metal
  const points = view.positions.map((position) => scaled(position, size));
  return points.map(([x, y, z], atom) => {
    const isBonded = (other) => other !== atom && Math.hypot(...points[other].map((v, k) => v - points[atom][k])) < 3.4;
    const bonds = [...points.keys()].filter(isBonded);
    return { number: view.numbers[atom], x, y, z, index: atom, bonds, bondOrder: bonds.map(() => 1) };
  });
}

function asXyz(view, elements) {
  const lattice = view.cell ? `Lattice="${view.cell.flat().join(" ")}" ` : "";
  const lines = view.positions.map((position, atom) => `${elements[view.numbers[atom]].symbol} ${position.join(" ")}`);
  return [lines.length, `${lattice}storehouse_id=${view.id}`, ...lines, ""].join("\n");
}

// The inspector

const stored = once(() => unpack("packed-exhibits").json());
const viewer = once(async () => {
  if (!document.createElement("canvas").getContext("webgl")) return null;
  document.head.append(element("script", { textContent: await unpack("packed-viewer").text() }));
  return $3Dmol.createViewer(byId("stage"), { backgroundColor: "#f4f6f8", antialias: true, disableFog: true });
});

async function draw(view, elements) {
  const scene = await viewer();
  if (!scene) return byId("stage").replaceChildren("This browser has no WebGL, so it cannot show structures.");
  const atoms = view.cell ? slabAtoms(view, elements) : clusterAtoms(view);
  scene.removeAllModels();
  const model = scene.addModel();
  model.addAtoms(atoms.map((atom) => ({ ...atom, elem: elements[atom.number].symbol })));
  for (const number of new Set(view.numbers)) {
    const { symbol, radius } = elements[number];
    const color = view.colours[number];
    const balls = { sphere: { radius: 0.75, color }, stick: { radius: 0.13, color } };
    model.setStyle({ elem: symbol }, view.cell ? { sphere: { radius: Math.max(0.95 * radius, 0.45), color } } : balls);
  }
  if (byId("stage").dataset.kind !== (view.cell ? "slab" : "cluster")) {
    scene.setView([0, 0, 0, 0, 0, 0, 0, 1]);
    scene.rotate(view.cell ? -55 : -15, "x");
  }
  scene.resize();
  scene.zoomTo();
  scene.zoom(1.1);
  scene.render();
  Object.assign(byId("stage").dataset, { kind: view.cell ? "slab" : "cluster", structure: view.id });
}

function branch([text, ...children]) {
  const twigs = children.length ? [element("ul", {}, ...children.map(branch))] : [];
  return element("li", {}, element("span", {}, text), ...twigs);
}

function show(button, exhibit, view, elements) {
  for (const other of byId("views").children) other.ariaPressed = other === button;
  const [scored] = exhibit.views;
  const remarks = [`Structure ${view.id}, ${view.formula}.`];
  remarks.push(view === scored ? "The table's energy belongs to it." : `It was generated from ${scored.id}, which has the table's energy.`);
  if (view.flagged) remarks.push("This geometry is flagged; the lineage says why.");
  Object.assign(byId("remark"), { textContent: remarks.join(" "), className: view.flagged ? "flagged" : "" });
  byId("lineage").replaceChildren(branch(exhibit.lineage));
  byId("legend").replaceChildren(
    ...[...new Set(view.numbers)].map((number) =>
      element("span", {}, element("i", { style: `background: ${view.colours[number]}` }), elements[number].symbol),
    ),
  );
  byId("save").href = `data:text/plain,${encodeURIComponent(asXyz(view, elements))}`;
  byId("save").download = `${view.formula}-${view.id}.xyz`;
  return draw(view, elements);
}

async function inspect(row) {
  const { exhibits, elements } = await stored();
  document.querySelector(".chosen")?.classList.remove("chosen");
  row.classList.add("chosen");
  keepingPlace(row, () => (byId("inspector").hidden = false));
  byId("inspector").querySelector("h3").textContent = row.dataset.label;
  const buttons = row.dataset.structures.split(" ").flatMap((id) =>
    exhibits[id].views.map((view) => {
      const button = element("button", { onclick: () => show(button, exhibits[id], view, elements) }, view.label);
      return button;
    }),
  );
  byId("views").replaceChildren(...buttons);
  buttons[0].click();
}

// The page narrows beside the inspector, which would move the row away from under the pointer.
function keepingPlace(row, change) {
  const before = row.getBoundingClientRect().top;
  change();
  scrollBy(0, row.getBoundingClientRect().top - before);
}

function dismiss() {
  const row = document.querySelector(".chosen");
  if (!row) return;
  keepingPlace(row, () => (byId("inspector").hidden = true));
  row.classList.remove("chosen");
}

for (const listing of document.querySelectorAll(".listing")) {
  listing.addEventListener("input", (event) => filterRows(listing, event.target.value));
  listing.addEventListener("click", ({ target }) => {
    if (target.closest("th")) sortBy(target.closest("th"));
    else if (target.closest("[data-structures]")) inspect(target.closest("tr"));
  });
  listing.addEventListener("keydown", ({ key, target }) => key === "Enter" && target.dataset.structures && inspect(target));
}
for (const figure of document.querySelectorAll("figure")) {
  const link = { href: figure.querySelector("img").src, download: `${figure.dataset.name}.svg` };
  figure.querySelector("figcaption").append(element("a", link, "Save as SVG"));
}
byId("close").onclick = dismiss;
addEventListener("keydown", ({ key }) => key === "Escape" && dismiss());
