// What each list and signal adds to a score.

import { element, signed } from "./dom.js";

const kindOf = (part) => ["keyword", "vector"].find((list) => part.name.startsWith(list)) ?? "other";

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
  return element("div", { class: "bar", "aria-hidden": "true" }, pieces);
}

export const partName = (part) =>
  element("span", { class: `part ${kindOf(part)}` }, part.name.replace("_", " "), part.rank && ` #${part.rank}`);

export function legend(hit) {
  const told = hit.parts.filter((part) => part.contribution || part.rank);
  const entries = told.map((part) => element("span", {}, partName(part), " ", element("b", {}, signed(part.contribution))));
  return element("p", { class: "legend" }, entries);
}
