// The token lives in this tab alone. A cookie would also go to every other port of the host.

const BAD_TOKEN = "That token is unknown, revoked or expired.";

class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

async function request(path, token, body) {
  const options = { headers: { Authorization: `Bearer ${token}`, "Content-Type": "application/json" } };
  if (body) Object.assign(options, { method: "POST", body: JSON.stringify(body) });
  const response = await fetch(path, options).catch(() => {
    throw new Refusal(0, "The server does not answer.");
  });
  const reply = await response.json().catch(() => ({}));
  if (response.ok) return reply;
  throw new Refusal(response.status, reply.error_description ?? `The server answered with status ${response.status}.`);
}

export async function call(path, body) {
  try {
    return await request(`api/${path}`, sessionStorage.token, body);
  } catch (error) {
    if (error.status === 401) signOut(BAD_TOKEN);
    throw error;
  }
}

export async function signIn(token) {
  const refused = new Refusal(401, BAD_TOKEN);
  if (!/^[!-~]+$/.test(token)) throw refused;
  const caller = await request("api/caller", token).catch((error) => {
    throw error.status === 401 ? refused : error;
  });
  sessionStorage.token = token;
  return caller;
}

// Reloading leaves nothing of what was shown.
export function signOut(reason = "") {
  for (const name of ["token", "query"]) sessionStorage.removeItem(name);
  sessionStorage.reason = reason;
  location.reload();
}

export async function resume() {
  const key = new URLSearchParams(location.hash.slice(1)).get("key");
  const reason = sessionStorage.reason;
  sessionStorage.removeItem("reason");
  if (key) history.replaceState(null, "", location.pathname);
  if (key) Object.assign(sessionStorage, await request("session", key, {}));
  if (sessionStorage.token) return signIn(sessionStorage.token);
  throw new Refusal(401, reason ?? "");
}
