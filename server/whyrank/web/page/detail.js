// One passage with its surroundings, and every number behind its score.

import { call } from "./api.js";
import { byId, element, figure, fill, highlighted } from "./dom.js";
import { relevanceButton } from "./judgments.js";
import { added, meaningOf, partName } from "./parts.js";

const TOKENS_SHOWN = 1200;
const dialog = byId("detail");

function table(headings, rows) {
  const line = (tag, cells) =>
    element(
      "tr",
      {},
      cells.map((cell) => element(tag, {}, cell)),
    );
  return element(
    "table",
    {},
    line("th", headings),
    rows.map((cells) => line("td", cells)),
  );
}

function numbers(hit) {
  const meaning = (part) =>
    element("small", {}, meaningOf(part), part.via && [": ", element("bdi", {}, part.via.document)]);
  const parts = hit.parts.map((part) => [
    [partName(part), meaning(part)],
    part.raw === null ? "–" : figure(part.raw),
    added(hit, part),
  ]);
  const terms = Object.entries(hit.terms).map(([term, score]) => [element("bdi", {}, term), figure(score)]);
  return element(
    "div",
    { class: "numbers" },
    table(["Part", "Raw", "Adds"], [...parts, [element("b", {}, "Score"), "", element("b", {}, figure(hit.score))]]),
    terms.length > 0 && table(["Term", "BM25"], terms),
  );
}

// Where the line starts on which the excerpt does. Its spaces differ from the text's.
function lineOf(excerpt, text) {
  const words = excerpt.replace(/^…/, "").split(" ").slice(0, 6);
  const at = text.search(words.map((word) => word.replace(/\W/g, "\\$&")).join("\\s+"));
  return at > 0 ? text.lastIndexOf("\n", at) + 1 : 0;
}

export async function showDetail(query, id, passage, hit) {
  const text = element("pre", { dir: "auto", tabindex: 0, "aria-label": "The passage with its surroundings" });
  const askWhy = () => {
    dialog.close();
    dialog.dispatchEvent(new CustomEvent("ask-why", { detail: { id, document: passage.document } }));
  };
  fill(
    dialog,
    element(
      "div",
      { class: "heading" },
      element("h2", { id: "detail-title", dir: "auto" }, passage.title),
      element(
        "div",
        { class: "row" },
        relevanceButton(query, passage),
        element("button", { click: () => dialog.close(), autofocus: "" }, "Close"),
      ),
    ),
    element(
      "p",
      { class: "place" },
      [`${passage.source}: ${passage.document}`, passage.location].map((told) => element("bdi", {}, told)),
    ),
    element("p", { class: "place" }, element("bdi", {}, passage.url)),
    element("p", { class: "text", dir: "auto" }, highlighted(passage.text)),
    hit ? numbers(hit) : element("button", { class: "primary", click: askWhy }, "Why is it not in the fused list?"),
    text,
  );
  dialog.showModal();
  try {
    const whole = (await call("fetch", { id, source: passage.full_source, max_tokens: TOKENS_SHOWN })).text;
    const start = lineOf(passage.text.join(""), whole);
    const rest = element("span", {}, whole.slice(start));
    fill(text, whole.slice(0, start), rest).scrollTop = rest.offsetTop - text.offsetTop;
  } catch (error) {
    text.before(element("p", { class: "problem" }, error.message));
  }
}

dialog.addEventListener("keydown", (event) => {
  if (event.key.toLowerCase() === "r" && !event.ctrlKey && !event.metaKey) dialog.querySelector(".relevant").click();
});

dialog.addEventListener("click", (event) => {
  const box = dialog.getBoundingClientRect();
  const isInside = event.x >= box.left && event.x <= box.right && event.y >= box.top && event.y <= box.bottom;
  if (event.target === dialog && !isInside) dialog.close();
});
