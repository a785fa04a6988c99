// What each list and signal adds to a score.

import { element, signed } from "./dom.js";

const KINDS = { keyword: "keyword", vector: "vector", vector_pending: "vector", document: "lent", similar: "lent" };
const MEANINGS = {
  keyword: "It holds the query's words",
  vector: "It is near the query in meaning",
  vector_pending: "Stands in until it has its vector",
  document: "Borrowed from a better passage of its document",
  similar: "Borrowed from a better hit that it resembles",
  verbatim: "It holds the query word for word",
  heading: "The query is its heading, or the name that it defines",
  rerank: "The reranker's opinion",
};
const kindOf = (part) => KINDS[part.name] ?? "other";

export const meaningOf = (part) => MEANINGS[part.name] ?? "Its rank in the source's own search";

// All that rrf adds is small.
export const added = (hit, part) => signed(part.contribution, Math.abs(hit.score) < 0.1 ? 4 : 2);

const extent = (hit, sign) => hit.parts.reduce((sum, part) => sum + Math.max(0, sign * part.contribution), 0);

// One scale for all the hits, with room left of zero for what counts against one.
export function scaleOf(hits) {
  const [below, above] = [-1, 1].map((sign) => Math.max(0, ...hits.map((hit) => extent(hit, sign))));
  return { below, whole: below + above || 1 };
}

export function bar(hit, scale) {
  const ordered = hit.parts.filter((part) => part.contribution);
  ordered.sort((one, other) => Math.sign(one.contribution) - Math.sign(other.contribution));
  const pieces = ordered.map((part) => {
    const piece = element("i", { class: `${kindOf(part)}${part.contribution < 0 ? " against" : ""}` });
    piece.style.width = `${(100 * Math.abs(part.contribution)) / scale.whole}%`;
    return piece;
  });
  if (pieces.length) pieces[0].style.marginLeft = `${(100 * (scale.below - extent(hit, -1))) / scale.whole}%`;
  const zero = element("span", { class: "zero" });
  zero.style.left = `${(100 * scale.below) / scale.whole}%`;
  return element("div", { class: "bar", "aria-hidden": "true" }, pieces, scale.below > 0 && zero);
}

export const partName = (part) =>
  element("span", { class: `part ${kindOf(part)}` }, part.name.replace("_", " "), part.rank && ` #${part.rank}`);

export function legend(hit) {
  const told = hit.parts.filter((part) => part.contribution || part.rank);
  const entries = told.map((part) => element("span", {}, partName(part), " ", element("b", {}, added(hit, part))));
  return element("p", { class: "legend" }, entries);
}
