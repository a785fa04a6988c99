// Each source's freshness, errors and skipped files.

import { byId, counted, element, fill } from "./dom.js";

const UNITS = { day: 86400, hour: 3600, minute: 60, second: 1 };
const relative = new Intl.RelativeTimeFormat("en", { numeric: "auto" });

function when(instant) {
  const seconds = (Date.parse(instant) - Date.now()) / 1000;
  const [unit, size] = Object.entries(UNITS).find(([, size]) => Math.abs(seconds) >= size) ?? ["second", 1];
  return element("time", { datetime: instant, title: instant }, relative.format(Math.trunc(seconds / size), unit));
}

function state(source) {
  if (source.error) return ["bad", "Failing"];
  if (source.last_sync) return ["good", ["Synced ", when(source.last_sync)]];
  if (source.live) return ["plain", "Asked live"];
  return source.type === "inline" ? ["plain", "Passed to ingest"] : ["warn", "Not read yet"];
}

function skipped(source) {
  const reason = ([why, count]) => {
    const names = source.skipped.filter((entry) => entry.reason === why).map((entry) => entry.document);
    const examples = names.length > 0 && element("bdi", {}, names.join(", "), count > names.length && ", …");
    return element("li", {}, element("b", {}, count.toLocaleString("en")), ` ${why}`, examples);
  };
  const reasons = Object.entries(source.skipped_counts);
  return reasons.length > 0 && element("ul", { class: "skipped" }, reasons.map(reason));
}

function panel(source) {
  const [tone, words] = state(source);
  const facts = {
    Documents: source.documents.toLocaleString("en"),
    Path: source.path && element("bdi", {}, source.path),
    Writer: source.writer,
    "Last sync": source.error && source.last_sync && when(source.last_sync),
    "Next sync": source.next_sync && when(source.next_sync),
    Live: source.live,
    Fields: source.fields.join(", "),
    Skipped: skipped(source),
  };
  const told = Object.entries(facts).filter(([, fact]) => fact);
  return element(
    "article",
    { class: "panel" },
    element(
      "div",
      { class: "heading" },
      element("h3", {}, element("bdi", {}, source.name), " ", element("small", {}, source.type)),
      element("span", { class: `pill ${tone}` }, element("span", {}, words)),
    ),
    element("p", { class: "problem" }, source.error),
    element(
      "dl",
      {},
      told.map(([name, fact]) => [element("dt", {}, name), element("dd", {}, fact)]),
    ),
  );
}

export function showSources(status) {
  const failing = status.sources.filter((source) => source.error).length;
  const sizes = [counted(status.documents, "document"), counted(status.passages, "passage")];
  if (status.pending_vectors) sizes.push(`${counted(status.pending_vectors, "vector")} pending`);
  fill(byId("failing"), failing).hidden = !failing;
  fill(
    byId("sources"),
    element(
      "div",
      { class: "heading" },
      element("div", {}, element("h2", {}, "Sources"), element("p", {}, [...sizes, status.model].join(" · "))),
    ),
    element(
      "ul",
      { class: "notes" },
      status.notes.map((note) => element("li", {}, note)),
    ),
    status.sources.length
      ? status.sources.map(panel)
      : element("p", { class: "empty" }, "There is no source that you may read."),
  );
}
