// What `explain` says of a run, when there is something to say.

import { hasRole, runPath, withQuery } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { dateTime, pluralize } from "../lib/format.js";
import { button } from "../parts/controls.js";
import { notice, withInlineCode } from "../parts/labels.js";
import { raiseBudget } from "./actions.js";
import { sendMessage } from "./messages.js";

/** A deadline as the server writes it, like `2030-01-31 09:30:00 UTC`. */
const SERVER_TIME = /\d{4}-\d\d-\d\d \d\d:\d\d:\d\d [^\s,.]*(?=(, as do [\d,]+ more)?\.$)/;

/** The parts with `link` in place of its text, where that last follows `lead`. If it never does, it goes at the end. */
function withLink(parts, lead, link) {
  const name = link.textContent;
  const index = parts.findLastIndex((part) => typeof part === "string" && ` ${part}`.includes(lead + name));
  if (index < 0) return [...parts, " ", link];
  const at = ` ${parts[index]}`.lastIndexOf(lead + name) + lead.length - 1;
  return parts.toSpliced(index, 1, parts[index].slice(0, at), link, parts[index].slice(at + name.length));
}

function finding(view, { task_key, message, detail, other_run, until }) {
  const time = until ? SERVER_TIME.exec(message) : null;
  let parts = time
    ? [
        message.slice(0, time.index),
        h("time", { datetime: until }, dateTime(until)),
        message.slice(time.index + time[0].length),
      ]
    : [message];
  if (other_run) parts = withLink(parts, " run ", h("a.key", { href: runPath(other_run) }, other_run));
  if (task_key) parts = withLink(parts, " ", h("a.key", { href: withQuery(view.path, { task: task_key }) }, task_key));
  return h(
    "li",
    parts.map((part) => (typeof part === "string" ? withInlineCode(part) : part)),
    detail && h(".evidence", { tabindex: 0 }, detail),
  );
}

/** A notice with the cause of a failure, what the run waits for, and other findings. Null if there is none. */
export function explanation(view, { status, summary, cause, findings, waiting: all }) {
  const waiting = all.filter(({ topic }) => topic !== "work");
  const waitsFor = (topic) => waiting.some((one) => one.topic === topic);
  const first = cause ? [cause] : waiting.slice(0, 1);
  const rest = [...waiting.filter((one) => !first.includes(one)), ...findings];
  const unsuccessful = ["failed", "timed_out", "cancelled"].includes(status);
  if (!unsuccessful && !first.length && !rest.length) return null;
  const list = (items) =>
    items.length > 0 &&
    h(
      "ul.findings",
      items.map((one) => finding(view, one)),
    );
  const isExpected = !cause && ["message", "sleep", "thread"].includes(first[0]?.topic);
  const node = notice(
    unsuccessful || waitsFor("review") || isExpected ? status : "retrying",
    waitsFor("review") ? "person" : isExpected ? "inbox" : "warning",
    cause || !first.length
      ? [h("strong", withInlineCode(summary)), list(first)]
      : h("ul.findings.leading", finding(view, first[0])),
    rest.length > 0 &&
      h(
        "details.fold",
        h("summary", `${pluralize(rest.length, first.length ? "more thing" : "thing")} to look at`),
        list(rest),
      ),
  );
  if (waitsFor("review"))
    node.append(h("a.button", { href: withQuery("/reviews", { run: view.run.run_id }) }, "Open reviews"));
  if (waitsFor("message") && hasRole("operator")) {
    const key = waiting.find(({ topic }) => topic === "message").task_key;
    const send = async () => sendMessage(view, (await view.reader.get(`${view.path}/task`, { key })).waits[0]);
    node.append(button(null, "Send the message", send));
  }
  if (waitsFor("budget") && hasRole("operator")) node.append(button(null, "Raise the budget", () => raiseBudget(view)));
  return node;
}
