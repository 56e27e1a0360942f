// Talks to the JSON API.

import { noteAnswer } from "./connection.js";

const ROLES = ["viewer", "reviewer", "operator"];
const TOO_LARGE = "That is more than the console takes: 8 MiB, or 32 MiB of files. The command line takes more.";

/** The name and role of whoever is signed in. */
export const session = {};
/** Whether the session has this role or a higher one. */
export const hasRole = (role) => ROLES.indexOf(session.role) >= ROLES.indexOf(role);

let clockSkew = 0;
/** The current time by the server's clock, which also stamped the times that it is compared with. */
export const now = () => Date.now() + clockSkew;

/** Parses JSON. An integer too long for a double keeps its digits, on the page and in an edit that is sent back. */
export const parse = (text) =>
  JSON.parse(text, (_, value, context) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) && context ? JSON.rawJSON(context.source) : value,
  );

/** The path with a query string, which leaves out empty parameters and repeats one whose value is a list. */
export function withQuery(path, query = {}) {
  const parameters = Object.entries(query)
    .flatMap(([name, value]) => [value].flat().map((one) => [name, one]))
    .filter(([, value]) => value != null && value !== "");
  return parameters.length ? `${path}?${new URLSearchParams(parameters)}` : path;
}

/** A run's path, both as a page and under `/api`. */
export const runPath = (runId) => `/runs/${encodeURIComponent(runId)}`;

/** Fetches a path under `/api`. A failure throws an error with the server's message and its `status`. */
export async function request(path, options) {
  const reply = await fetch(`/api${path}`, options).catch(() => null);
  noteAnswer(reply);
  if (!reply) throw new Error("The console does not answer. Is it still running?");
  const ahead = Date.parse(reply.headers.get("Date")) - Date.now();
  clockSkew = Math.abs(ahead) > 5000 ? ahead : 0;
  if (reply.status === 401) location.reload(); // the server then answers with the sign-in page
  if (reply.ok) return reply;
  const detail = await reply.json().then(
    (body) => body.detail,
    () => (reply.status === 413 ? TOO_LARGE : `${reply.status} ${reply.statusText}`),
  );
  throw Object.assign(new Error(detail), { status: reply.status });
}

/** Reads JSON from the API. */
export const get = async (path, query) => parse(await (await request(withQuery(path, query))).text());

/** Sends JSON to the API and returns its answer. */
export async function post(path, body = {}) {
  const headers = { "Content-Type": "application/json" };
  const reply = await request(path, { method: "POST", headers, body: JSON.stringify(body) });
  return reply.status === 204 ? null : parse(await reply.text());
}

/**
 * Reads from the API, with masked text revealed while `revealed` is set. The server records each reveal, so a reveal is
 * requested again only when the masked answer has changed.
 */
export class MaskedReader {
  revealed = false;
  #revealedAnswers = new Map();

  async get(path, query) {
    const masked = await get(path, query);
    if (!this.revealed) return masked;
    const [name, signature] = [withQuery(path, query), JSON.stringify(masked)];
    if (this.#revealedAnswers.get(name)?.signature !== signature) {
      this.#revealedAnswers.set(name, { signature, value: await get(path, { ...query, reveal: true }) });
    }
    return this.#revealedAnswers.get(name).value;
  }
}
