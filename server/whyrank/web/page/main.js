// Signing in, and moving between the views.

import { call, resume, signIn, signOut } from "./api.js";
import { byId, element, fill } from "./dom.js";
import { hasUnsavedJudgments, restoreJudgments } from "./judgments.js";
import { adaptTo, restoreQuery } from "./ranking.js";
import { showSources } from "./sources.js";

const STATUS_MS = 3000;
let isSettled = false;
let nextRead;

function showView(name) {
  for (const tab of byId("tabs").children) {
    byId(tab.dataset.view).hidden = tab.dataset.view !== name;
    tab.ariaCurrent = tab.dataset.view === name ? "page" : null;
  }
  if (name === "sources") readStatus();
}

async function readStatus() {
  clearTimeout(nextRead);
  try {
    const status = await call("status", {});
    // Drawing it anew would drop what the user has selected.
    if (byId("sources").hidden || getSelection().isCollapsed) showSources(status);
    isSettled = adaptTo(status);
  } catch (error) {
    fill(byId("sources"), element("p", { class: "problem" }, error.message));
  }
  clearTimeout(nextRead);
  if (!isSettled || !byId("sources").hidden) nextRead = setTimeout(readStatus, STATUS_MS);
}

function enter(caller) {
  byId("sign-in").hidden = true;
  byId("token").value = "";
  byId("tabs").hidden = byId("who").hidden = false;
  fill(byId("name"), caller.name ?? "Owner").title = caller.groups.map((group) => `group:${group}`).join(", ");
  byId("sign-out").hidden = caller.name === null;
  showView("ranking");
  byId("query").focus();
  restoreJudgments(caller);
  restoreQuery();
  readStatus();
}

function refuse(error) {
  byId("sign-in").hidden = false;
  byId("waiting").hidden = !hasUnsavedJudgments();
  fill(byId("refused"), error.message);
  byId("token").focus();
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  signIn(
    byId("token")
      .value.trim()
      .replace(/^Bearer\s+/i, ""),
  ).then(enter, refuse);
});
byId("sign-out").addEventListener("click", () => signOut());
for (const tab of byId("tabs").children) tab.addEventListener("click", () => showView(tab.dataset.view));
addEventListener("hashchange", () => location.reload());
addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("input:not([type=radio], [type=range], [type=checkbox])");
  if (event.key !== "/" || isTyping || byId("tabs").hidden || byId("detail").open) return;
  event.preventDefault();
  showView("ranking");
  byId("query").select();
});

resume().then(enter, refuse);
