// Talks to the JSON API.

const ROLES = ["viewer", "reviewer", "operator"];

export const session = {};
export const may = (role) => ROLES.indexOf(session.role) >= ROLES.indexOf(role);

let skew = 0;
/** By the server's clock, which stamped the times that this is compared with. */
export const now = () => Date.now() + skew;

/** An integer too long for a double keeps its digits, on the page and in an edit that is sent back. */
export const parse = (text) =>
  JSON.parse(text, (_, value, context) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) && context ? JSON.rawJSON(context.source) : value,
  );

export function address(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

export const runPath = (runId) => `/runs/${encodeURIComponent(runId)}`;

export async function request(path, options) {
  const reply = await fetch(`/api${path}`, options).catch(() => {
    throw new Error("The console does not answer. Is it still running?");
  });
  const ahead = Date.parse(reply.headers.get("Date")) - Date.now();
  skew = Math.abs(ahead) > 5000 ? ahead : 0;
  if (reply.status === 401) location.reload(); // which brings the sign-in page
  if (reply.ok) return reply;
  const detail = await reply.json().then(
    (body) => body.detail,
    () => `${reply.status} ${reply.statusText}`,
  );
  throw Object.assign(new Error(detail), { status: reply.status });
}

export const get = async (path, query) => parse(await (await request(address(path, query))).text());

export async function post(path, body = {}) {
  const headers = { "Content-Type": "application/json" };
  const reply = await request(path, { method: "POST", headers, body: JSON.stringify(body) });
  return reply.status === 204 ? null : parse(await reply.text());
}

/** A `get` that can reveal. Each reveal is recorded, so it asks for one only when the masked answer has changed. */
export class Lens {
  revealed = false;
  #known = new Map();

  async get(path, query) {
    const masked = await get(path, query);
    if (!this.revealed) return masked;
    const [name, signature] = [address(path, query), JSON.stringify(masked)];
    if (this.#known.get(name)?.signature !== signature) {
      this.#known.set(name, { signature, value: await get(path, { ...query, reveal: true }) });
    }
    return this.#known.get(name).value;
  }
}
