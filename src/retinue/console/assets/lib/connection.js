// Notices when the console stops answering, says so on every page, and tells the page when it is back.

import { fill, h } from "./dom.js";

const ASK_EVERY = 2000;
const PATIENCE = 3000;
const SILENT = "The console does not answer";
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });

/** For an action whose answer is late. */
export const STILL_WAITING = "Still waiting for the console. This goes ahead as soon as it answers.";

const events = new EventTarget();
/** Why the page may be out of date, by who found that. */
const problems = new Map();
let lastAnswerAt = Date.now();

/** Shows that `source` cannot keep the page current, and why. With no `text`, that it can again. */
export function reportStale(source, text) {
  if (problems.get(source)?.text === text) return;
  if (text) problems.set(source, { text, since: problems.get(source)?.since ?? lastAnswerAt });
  else problems.delete(source);
  const [first] = problems.has(events) ? [problems.get(events)] : problems.values();
  const words = first && [
    h("b", `${first.text.replace(/\.$/, "")}.`),
    ` This page is as of ${clock.format(first.since)}. Reconnecting…`,
  ];
  fill(document.getElementById("connection"), words && h("p", words));
}

/** Takes note of the answer to any request, or with none that the request failed. */
export function noteAnswer(reply) {
  if (reply && reply.status < 502) lastAnswerAt = Date.now();
  else if (!problems.has(events)) reportStale(events, SILENT);
}

/** Calls `listener` each time the console answers again after a silence, until `signal` aborts. */
export const onReconnect = (listener, options) => events.addEventListener("back", () => listener(), options);

/** Waits for `work`, and calls `notify` if that takes long. */
export async function whenSlow(work, notify) {
  const timer = setTimeout(notify, PATIENCE);
  try {
    return await work;
  } finally {
    clearTimeout(timer);
  }
}

async function checkHealth() {
  const askedAt = Date.now();
  const reply = await fetch("/health", { signal: AbortSignal.timeout(PATIENCE) }).catch(() => null);
  if (reply?.ok) {
    lastAnswerAt = Date.now();
    if (!problems.has(events)) return;
    reportStale(events, undefined);
    events.dispatchEvent(new Event("back"));
  } else if (reply?.status === 503) reportStale(events, "The console cannot reach its database");
  else if (lastAnswerAt <= askedAt) reportStale(events, SILENT); // otherwise it is only busy
}

/** From now on, asks the console whether it is there whenever it has been quiet for a while. */
export async function watchConnection() {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, ASK_EVERY / 2));
    if (!document.hidden && (problems.has(events) || Date.now() - lastAnswerAt > ASK_EVERY)) await checkHealth();
  }
}
