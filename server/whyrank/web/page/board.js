// The three lists, and the lines that join a passage's places in them.

import { showDetail } from "./detail.js";
import { byId, element, figure, fill, highlighted } from "./dom.js";
import { relevanceButton } from "./judgments.js";
import { bar, legend, scaleOf } from "./parts.js";

const COLUMNS = ["keyword", "fused", "vector"];
const PASSED_OVER = { duplicate: "copy of a hit", per_document: "has better passages" };
const MOVE_MS = 260;
const ANCHOR_PX = 22;
const board = byId("board");
const cardsOf = (column) => [...byId(`${column}-list`).querySelectorAll(".card")];
const cardIn = (column, id) => cardsOf(column).find((card) => card.dataset.id === id);
let lit = null;
let lastFocused;

export function showBoard(query, limit, reply) {
  const before = new Map(cardsOf("fused").map((card) => [card.dataset.id, card.offsetTop]));
  const hadFocus = board.contains(document.activeElement);
  const hits = new Map(reply.results.map((hit) => [hit.id, hit]));
  const scale = scaleOf(reply.results);
  const lists = { ...reply.lists, fused: reply.results.map((hit, at) => ({ ...hit, rank: at + 1 })) };

  function card(column, entry) {
    const passage = reply.passages[entry.id];
    const classes = {
      card: true,
      unused: !hits.has(entry.id),
      target: entry.id === reply.target?.id,
      deep: entry.rank > limit,
    };
    const open = () => showDetail(query, entry.id, passage, hits.get(entry.id));
    const label = `${column} rank ${entry.rank}: ${passage.title}`;
    const names = Object.keys(classes).filter((name) => classes[name]);
    return element(
      "li",
      { class: names.join(" "), "data-id": entry.id, "data-column": column },
      element(
        "button",
        { class: "open", click: open, "aria-label": label, title: passage.title },
        element("span", { class: "rank" }, entry.rank),
        element("bdi", { class: "title" }, passage.title.split(" > ").at(-1)),
      ),
      element(
        "p",
        { class: "place" },
        element("bdi", {}, passage.document),
        element("span", {}, PASSED_OVER[entry.passed_over] ?? passage.location),
      ),
      element("span", { class: "score" }, figure(entry.score)),
      relevanceButton(query, passage),
      element("p", { class: "text", dir: "auto" }, highlighted(passage.text)),
      column === "fused" && [bar(entry, scale), legend(entry)],
    );
  }

  // The columns share their rows, so that a level line means an equal rank.
  board.style.setProperty("--rows", 1 + Math.max(1, ...COLUMNS.map((column) => lists[column].length)));
  for (const column of COLUMNS) {
    const cards = lists[column].map((entry) => card(column, entry));
    fill(byId(`${column}-list`), cards.length ? cards : element("li", { class: "nothing" }, "No passages"));
  }
  for (const column of COLUMNS) makeTabStop(cardsOf(column)[0]);
  if (hadFocus) refocus();
  slideFrom(before);
}

// Each list is one stop for the Tab key, and the arrows move within it.
function makeTabStop(card) {
  for (const button of card?.parentNode.querySelectorAll("button") ?? [])
    button.tabIndex = card.contains(button) ? 0 : -1;
}

// Drawing the lists anew takes the focused card away.
function refocus() {
  const card = cardIn(lastFocused.column, lastFocused.id) ?? cardsOf(lastFocused.column)[0];
  (card?.firstChild ?? byId("query")).focus({ preventScroll: true });
}

function slideFrom(before) {
  const isCalm = matchMedia("(prefers-reduced-motion: reduce)").matches;
  for (const card of isCalm ? [] : cardsOf("fused")) {
    const distance = before.get(card.dataset.id) - card.offsetTop;
    if (distance === 0) continue;
    const frames = Number.isNaN(distance) ? { opacity: [0, 1] } : { translate: [`0 ${distance}px`, "0 0"] };
    card.animate(frames, { duration: MOVE_MS, easing: "ease-out" });
  }
  (function follow() {
    drawLines();
    if (board.getAnimations({ subtree: true }).length) requestAnimationFrame(follow);
  })();
}

function drawLines() {
  const origin = board.getBoundingClientRect();
  const point = (card, side) => {
    const box = card.getBoundingClientRect();
    return [box[side] - origin.left, box.top + Math.min(ANCHOR_PX, box.height / 2) - origin.top];
  };
  const line = (hit, column, from, to) => {
    const card = cardIn(column, hit.dataset.id);
    if (!card) return null;
    const [[x1, y1], [x2, y2]] = [point(card, from), point(hit, to)];
    const path = document.createElementNS(byId("lines").namespaceURI, "path");
    path.setAttribute("d", `M${x1} ${y1}C${(x1 + x2) / 2} ${y1} ${(x1 + x2) / 2} ${y2} ${x2} ${y2}`);
    path.classList.add(column);
    path.classList.toggle("deep", card.matches(".deep"));
    path.dataset.id = hit.dataset.id;
    return path;
  };
  const lines = (hit) => [line(hit, "keyword", "right", "left"), line(hit, "vector", "left", "right")];
  fill(byId("lines"), cardsOf("fused").map(lines));
  light(lit);
}

function light(id) {
  lit = id;
  const nodes = [...board.querySelectorAll("[data-id]")];
  for (const node of nodes) node.classList.toggle("lit", node.dataset.id === id);
  board.classList.toggle(
    "has-lit",
    nodes.some((node) => node.dataset.id === id),
  );
}

export function focusFirstHit() {
  cardsOf(byId("wide").offsetParent ? board.dataset.wide : "fused")[0]?.firstChild.focus();
}

function onKey(event) {
  const card = event.target.closest(".card");
  if (!card || event.ctrlKey || event.metaKey || event.altKey) return;
  const { column, id } = card.dataset;
  const cards = cardsOf(column);
  const at = cards.indexOf(card);
  const beside = (step) => {
    const other = COLUMNS[COLUMNS.indexOf(column) + step];
    return other && (cardIn(other, id) ?? cardsOf(other)[at] ?? cardsOf(other).at(-1));
  };
  const actions = {
    ArrowDown: () => cards[at + 1]?.firstChild.focus(),
    ArrowUp: () => (cards[at - 1]?.firstChild ?? byId("query")).focus(),
    ArrowLeft: () => beside(-1)?.firstChild.focus(),
    ArrowRight: () => beside(1)?.firstChild.focus(),
    r: () => card.querySelector(".relevant").click(),
  };
  const action = actions[event.key === "R" ? "r" : event.key];
  if (action) {
    event.preventDefault();
    action();
  }
}

for (const name of ["pointerover", "focusin"]) {
  board.addEventListener(name, (event) => light(event.target.closest(".card")?.dataset.id));
}
for (const name of ["pointerleave", "focusout"]) board.addEventListener(name, () => light(null));
board.addEventListener("focusin", (event) => {
  const card = event.target.closest(".card");
  lastFocused = card.dataset;
  makeTabStop(card);
});
byId("detail").addEventListener("close", () => {
  if (lastFocused && !document.activeElement.closest("main")) refocus();
});
board.addEventListener("keydown", onKey);
byId("wide").addEventListener("change", (event) => {
  board.dataset.wide = event.target.value;
  drawLines();
});
new ResizeObserver(drawLines).observe(board);
