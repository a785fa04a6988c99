// The query and its settings, and the reply around the lists.

import { call } from "./api.js";
import { focusFirstHit, showBoard } from "./board.js";
import { byId, counted, element, figure, fill } from "./dom.js";
import { legend } from "./parts.js";

const FIXED = { limit: 10, max_tokens: 20000 };
const TYPING_MS = 250;
const PAUSE_MS = 60; // Keeps a dragged slider within a token's rate limit.
const TERMS_SHOWN = 12;
const MATCHES = { strong: ["good", "Strong match"], weak: ["warn", "Weak match"], none: ["bad", "Nothing fits"] };
const LOST = {
  not_indexed: "Not indexed",
  skipped: "Skipped",
  filter: "Shut out by a filter",
  candidates: "Among no list's candidates",
  fusion: "Below the limit",
  rerank: "Moved down by the reranker",
  duplicate: "Folded into a copy",
  per_document: "Crowded out by its own document",
  budget: "Past the budget",
};

let settings = {};
let target;
let isEager = true;
let isAsking = false;
let isOutdated = false;
let typing;

// Each search reaches a live source's owner and counts against its limits, so there only finished input is sent.
export function adaptTo(status) {
  isEager = !status.sources.some((source) => source.live === "always");
  const size = `${counted(status.documents, "document")} in ${counted(status.sources.length, "source")}`;
  fill(byId("start"), `Search ${size}, and see how each list ranks them.`);
}

// One request at a time, and then the latest.
async function ask() {
  clearTimeout(typing);
  isOutdated = true;
  if (isAsking) return;
  isAsking = true;
  byId("answer").setAttribute("aria-busy", true);
  while (isOutdated) {
    isOutdated = false;
    const query = byId("query").value;
    try {
      show(query, query.trim() ? await call("compare", { ...FIXED, ...settings, query, target }) : null);
    } catch (error) {
      show(query, null, error.message);
    }
    if (isOutdated) await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
  }
  byId("answer").setAttribute("aria-busy", false);
  isAsking = false;
}

function change(changes) {
  settings = Object.fromEntries(Object.entries({ ...settings, ...changes }).filter(([, value]) => value !== undefined));
  const { alpha, fusion = "auto", rerank, where = [], ...others } = settings;
  byId("fusion").querySelector(`[value=${fusion}]`).checked = true;
  byId("alpha").value = alpha ?? 0.5;
  byId("alpha-reset").hidden = alpha === undefined;
  fill(byId("alpha-value"), alpha?.toFixed(2) ?? "default");
  if (rerank !== undefined) byId("rerank").checked = rerank;
  fill(
    byId("chips"),
    where.map((filter) => chip(filter, { where: where.filter((other) => other !== filter) })),
    Object.entries(others).map(([name, value]) => chip(`${name}: ${value}`, { [name]: undefined })),
  );
  ask();
}

function chip(text, without) {
  const remove = () => {
    change(without);
    byId("where").focus();
  };
  return element("li", {}, element("button", { click: remove, "aria-label": `Remove ${text}` }, element("bdi", {}, text)));
}

function show(query, reply, problem) {
  fill(byId("problem"), problem);
  byId("answer").hidden = !reply;
  byId("start").hidden = Boolean(reply || problem);
  if (!reply) return;
  const [tone, words] = MATCHES[reply.match];
  fill(byId("match"), words).className = `pill ${tone}`;
  fill(byId("terms"), reply.query_terms.slice(0, TERMS_SHOWN).map(term));
  fill(byId("notes"), reply.notes.map((note) => element("li", {}, note)));
  fill(byId("method"), reply.fusion.method, reply.fusion.tuned && ", tuned", reply.fusion.reranked > 0 && ", reranked");
  fill(byId("summary"), reply.summary);
  if (settings.rerank === undefined) byId("rerank").checked = reply.fusion.reranked > 0;
  fill(byId("fate"), reply.target && fate(reply.target)).hidden = !reply.target;
  showBoard(query, settings.limit ?? FIXED.limit, reply);
}

function term({ term, passages, idf }) {
  const title = `In ${counted(passages, "passage")}; IDF ${figure(idf)}`;
  const count = element("small", {}, passages.toLocaleString("en"));
  return element("li", { class: passages ? undefined : "unknown", title }, element("bdi", {}, term), count);
}

function fate(found) {
  const apply = () => {
    const { query, ...further } = found.remedy.arguments;
    const isChanged = ([name, value]) => value !== FIXED[name] && !(name === "sources" && !value.length);
    byId("query").value = query;
    settings = {};
    change(Object.fromEntries(Object.entries(further).filter(isChanged)));
    byId("target").focus();
  };
  const verdict = found.lost_at ? LOST[found.lost_at] : `Result ${found.rank}`;
  return [
    element(
      "div",
      {},
      element(
        "h2",
        {},
        element("bdi", {}, found.document),
        element("span", { class: `pill ${found.lost_at ? "warn" : "good"}` }, verdict, found.lost_at && found.rank && `, at rank ${found.rank}`),
      ),
      found.parts && legend(found),
      found.lost_at && found.missing_terms?.length > 0 && element("p", {}, `It lacks ${found.missing_terms.slice(0, TERMS_SHOWN).join(", ")}.`),
      found.remedy && element("p", {}, found.remedy.text),
    ),
    found.remedy?.arguments && element("button", { class: "primary", click: apply }, "Try that"),
  ];
}

function on(id, name, action) {
  byId(id).addEventListener(name, (event) => {
    if (name === "submit") event.preventDefault();
    action(event);
  });
}

on("detail", "ask-why", ({ detail }) => {
  byId("target").value = target = detail;
  byId("target").focus();
  ask();
});
on("search", "submit", ask);
on("query", "input", () => {
  clearTimeout(typing);
  if (isEager) typing = setTimeout(ask, TYPING_MS);
});
on("query", "keydown", (event) => {
  if (event.key !== "ArrowDown" || event.isComposing) return;
  event.preventDefault();
  focusFirstHit();
});
on("fusion", "change", ({ target }) => change({ fusion: target.value }));
on("alpha", "input", ({ target }) => isEager && change({ alpha: target.valueAsNumber }));
on("alpha", "change", ({ target }) => isEager || change({ alpha: target.valueAsNumber }));
on("alpha-reset", "click", () => {
  change({ alpha: undefined });
  byId("alpha").focus();
});
on("rerank", "change", ({ target }) => change({ rerank: target.checked }));
on("filter", "submit", () => {
  const filter = byId("where").value.trim();
  byId("where").value = "";
  if (filter) change({ where: [...new Set([...(settings.where ?? []), filter])] });
});
for (const [id, name] of [["missing", "submit"], ["target", "input"]]) {
  on(id, name, () => {
    const given = byId("target").value.trim() || undefined;
    if (name === "input" && (given || !target)) return;
    target = given;
    ask();
  });
}
