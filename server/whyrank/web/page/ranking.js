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
let shownQuery;
let isEager = false;
let wasSettled = true;
let asking;
let isOutdated = false;
let typing;

// Returns whether the index has stopped filling.
export function adaptTo(status) {
  // Each search reaches a live source's owner and counts against its limits, so there only finished input is sent.
  isEager = !status.sources.some((source) => source.live === "always");
  const unread = status.sources.filter(
    (each) => !(each.last_sync || each.error || each.live || each.type === "inline"),
  );
  const isSettled = !unread.length && !status.pending_vectors;
  const size = `${counted(status.documents, "document")} in ${counted(status.sources.length, "source")}`;
  const isEmpty = !status.documents && isEager;
  const invitation = isEmpty
    ? "There is nothing to search yet. See Sources."
    : `Search ${size}, and see how each list ranks them.`;
  fill(byId("start"), unread.length ? `Reading ${unread.map((source) => source.name).join(", ")}…` : invitation);
  if (isEager && isSettled && !wasSettled) ask();
  wasSettled = isSettled;
  return isSettled;
}

export function restoreQuery() {
  byId("query").value ||= sessionStorage.query ?? "";
  ask();
}

// One request at a time, and then the latest. Resolves when the page shows that.
function ask() {
  clearTimeout(typing);
  isOutdated = true;
  byId("ranking").ariaBusy = true;
  asking ??= askUntilCurrent().finally(() => {
    byId("ranking").ariaBusy = false;
    asking = undefined;
  });
  return asking;
}

async function askUntilCurrent() {
  while (isOutdated) {
    isOutdated = false;
    const query = (sessionStorage.query = byId("query").value);
    try {
      show(query, query.trim() ? await call("compare", { ...FIXED, ...settings, query, target: target?.id }) : null);
    } catch (error) {
      if (query !== shownQuery) byId("answer").hidden = true; // Or its results would be judged for this query.
      fill(byId("problem"), error.message);
    }
    if (isOutdated) await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
  }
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
  return ask();
}

function chip(text, without) {
  const remove = () => {
    change(without);
    byId("where").focus();
  };
  return element(
    "li",
    {},
    element("button", { click: remove, "aria-label": `Remove ${text}` }, element("bdi", {}, text)),
  );
}

function show(query, reply) {
  shownQuery = query;
  fill(
    byId("problem"),
    !reply && target && "Type a query first, to learn why the document is missing from its results.",
  );
  byId("answer").hidden = !reply;
  byId("start").hidden = Boolean(reply);
  if (!reply) return;
  const [tone, words] = MATCHES[reply.match];
  fill(byId("match"), words).className = `pill ${tone}`;
  fill(byId("terms"), reply.query_terms.slice(0, TERMS_SHOWN).map(term));
  fill(
    byId("notes"),
    reply.notes.map((note) => element("li", {}, note)),
  );
  fill(byId("method"), reply.fusion.method, reply.fusion.tuned && ", tuned", reply.fusion.reranked > 0 && ", reranked");
  fill(byId("summary"), reply.summary).parentNode.hidden = !reply.results.length;
  if (settings.alpha === undefined) byId("alpha").value = reply.fusion.alpha ?? 0.5;
  if (settings.rerank === undefined) byId("rerank").checked = reply.fusion.reranked > 0;
  fill(byId("fate"), reply.target && fate(reply.target)).hidden = !reply.target;
  showBoard(query, settings.limit ?? FIXED.limit, reply);
}

function term({ term, passages, idf }, at) {
  const title = `In ${counted(passages, "passage")}; IDF ${figure(idf)}`;
  const count = element("small", {}, at ? passages.toLocaleString("en") : counted(passages, "passage"));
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
  const lacking = (found.missing_terms ?? []).slice(0, TERMS_SHOWN).map((word) => `“${word}”`);
  const verdict = found.lost_at ? LOST[found.lost_at] : `Result ${found.rank}`;
  return [
    element(
      "div",
      {},
      element(
        "h2",
        {},
        element("bdi", {}, found.document),
        element(
          "span",
          { class: `pill ${found.lost_at ? "warn" : "good"}` },
          verdict,
          found.lost_at && found.rank && `, at rank ${found.rank}`,
        ),
      ),
      found.parts && legend(found),
      found.lost_at && lacking.length > 0 && element("p", {}, `It does not hold ${lacking.join(" or ")}.`),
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
  target = detail;
  byId("target").value = detail.document;
  byId("target").focus();
  ask();
});
on("search", "submit", ask);
on("query", "input", () => {
  clearTimeout(typing);
  if (isEager) typing = setTimeout(ask, TYPING_MS);
});
on("query", "keydown", async (event) => {
  if (event.key !== "ArrowDown" || event.isComposing) return;
  event.preventDefault();
  await (byId("query").value === sessionStorage.query ? asking : ask());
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
on("filter", "submit", async () => {
  const [filter, before] = [byId("where").value.trim(), settings.where];
  if (!filter) return;
  await change({ where: [...new Set([...(before ?? []), filter])] });
  const problem = byId("problem").textContent;
  if (problem) {
    await change({ where: before }); // It stays in the field, to be corrected or tried again.
    fill(byId("problem"), problem);
  } else {
    byId("where").value = "";
  }
});
on("missing", "submit", () => {
  const id = byId("target").value.trim();
  target = id ? (target ?? { id }) : undefined;
  ask();
});
on("target", "input", () => {
  if (!target) return;
  target = undefined;
  ask();
});
