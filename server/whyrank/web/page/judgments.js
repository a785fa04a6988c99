// The documents marked relevant to each query, saved as the JSON lines that `whyrank eval` reads.

import { byId, element, fill } from "./dom.js";

const marks = new Map();
const keyOf = ({ query, document, source }) => JSON.stringify([query, document, source]);
const tidy = (query) => query.trim().split(/\s+/).join(" ");
let storeName;
let isSaved = true;

export function restoreJudgments(caller) {
  storeName = `judgments of ${JSON.stringify(caller.name)}`;
  const stored = JSON.parse(sessionStorage.getItem(storeName)) ?? { marks: [], isSaved: true };
  for (const mark of stored.marks) marks.set(keyOf(mark), mark);
  for (const command of document.querySelectorAll("#commands code")) command.append(` ${sessionStorage.flags ?? ""}`);
  changed(stored.isSaved);
}

// Of whoever was signed in before.
export const hasUnsavedJudgments = () =>
  Object.entries(sessionStorage).some(([name, text]) => name.startsWith("judgments") && !JSON.parse(text).isSaved);

export function relevanceButton(query, passage) {
  const mark = { query: tidy(query), document: passage.document, source: passage.full_source, grade: 1 };
  const key = keyOf(mark);
  const toggle = () => {
    if (isRelevant(key)) marks.delete(key);
    else marks.set(key, mark);
    changed();
    fill(byId("announcement"), `${isRelevant(key) ? "Marked" : "Unmarked"} ${passage.document}`);
  };
  const label = `${passage.document} is relevant`;
  const attributes = {
    class: "relevant",
    title: "Mark relevant (R)",
    "aria-label": label,
    "aria-pressed": isRelevant(key),
  };
  return element("button", { ...attributes, "data-mark": key, click: toggle });
}

const isRelevant = (key) => marks.get(key)?.grade > 0;

function changed(isNowSaved = false) {
  isSaved = isNowSaved || !marks.size;
  for (const button of document.querySelectorAll("[data-mark]")) {
    button.setAttribute("aria-pressed", isRelevant(button.dataset.mark));
  }
  fill(byId("judged"), marks.size).hidden = byId("save").disabled = !marks.size;
  fill(byId("unsaved"), "Not saved").hidden = isSaved;
  const byQuery = [...Map.groupBy(marks.values(), (mark) => mark.query)];
  const hint = element(
    "p",
    { class: "empty" },
    "Mark a result with its check, or with the key R, and it is listed here.",
  );
  fill(byId("marks"), marks.size ? byQuery.map(listed) : hint);
  sessionStorage.setItem(storeName, JSON.stringify({ marks: [...marks.values()], isSaved }));
}

function listed([query, own]) {
  const line = (mark) => {
    const remove = () => {
      marks.delete(keyOf(mark));
      changed();
      byId("load").focus();
    };
    return element(
      "li",
      {},
      element("bdi", {}, mark.document),
      element("small", {}, mark.source, mark.grade !== 1 && ` · grade ${mark.grade}`),
      element("button", { class: "quiet", click: remove, "aria-label": `Remove ${mark.document}` }, "Remove"),
    );
  };
  return element(
    "article",
    { class: "panel" },
    element("h3", { dir: "auto" }, query),
    element("ul", {}, own.map(line)),
  );
}

function parsed(line, at) {
  try {
    const { query, document, source, grade = 1 } = JSON.parse(line);
    const documents = [document].flat();
    if (documents.every((id) => typeof id === "string") && Number.isInteger(grade)) {
      return documents.map((id) => ({ query: tidy(query), document: id, source, grade }));
    }
  } catch {
    // Reported below, with the line.
  }
  throw new Error(`Line ${at + 1} is not a judgment as this page saves it. Nothing was added.`);
}

byId("save").addEventListener("click", () => {
  const lines = [...marks.values()].map((mark) => `${JSON.stringify(mark)}\n`);
  const href = URL.createObjectURL(new Blob(lines, { type: "application/jsonl" }));
  element("a", { href, download: "judgments.jsonl" }).click();
  changed(true);
});

byId("load").addEventListener("click", () => byId("load-file").click());

byId("load-file").addEventListener("change", async ({ target }) => {
  try {
    const lines = (await target.files[0].text()).split("\n");
    const wasEmpty = !marks.size;
    for (const mark of lines.flatMap((line, at) => (line.trim() ? parsed(line, at) : []))) marks.set(keyOf(mark), mark);
    fill(byId("load-problem"));
    changed(wasEmpty);
  } catch (error) {
    fill(byId("load-problem"), error.message);
  }
  target.value = "";
});

// Signing out reloads the page. That loses nothing, since the marks wait in this tab for the same caller.
addEventListener("beforeunload", (event) => {
  if (hasUnsavedJudgments() && !("reason" in sessionStorage)) event.preventDefault();
});
