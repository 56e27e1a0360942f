// What `explain` says of a run, when there is something to say.

import { address, may } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { button } from "../parts/controls.js";
import { notice, sentence } from "../parts/labels.js";
import { raiseBudget } from "./actions.js";

function finding(view, { task_key, message, detail }) {
  const link = task_key && h("a.key", { href: address(view.path, { task: task_key }) }, task_key);
  const at = link ? ` ${message}`.lastIndexOf(` ${task_key}`) : -1;
  const [before, after] = at < 0 ? [`${message} `, ""] : [message.slice(0, at), message.slice(at + task_key.length)];
  return h("li", sentence(before), link, sentence(after), detail && h(".evidence", detail));
}

export function verdict(view, { status, summary, cause, findings, waiting: all }) {
  const waiting = all.filter(({ topic }) => topic !== "work");
  const waitsFor = (topic) => waiting.some((one) => one.topic === topic);
  const first = cause ? [cause] : waiting.slice(0, 1);
  const rest = [...waiting.filter((one) => !first.includes(one)), ...findings];
  const wrong = ["failed", "timed_out", "cancelled"].includes(status);
  if (!wrong && !first.length && !rest.length) return null;
  const list = (items) =>
    items.length > 0 &&
    h(
      "ul.findings",
      items.map((one) => finding(view, one)),
    );
  const node = notice(
    wrong || waitsFor("review") ? status : "retrying",
    waitsFor("review") ? "person" : "warning",
    cause || !first.length
      ? [h("strong", sentence(summary)), list(first)]
      : h("ul.findings.leading", finding(view, first[0])),
    rest.length > 0 &&
      h(
        "details.fold",
        h("summary", `${counted(rest.length, first.length ? "more thing" : "thing")} to look at`),
        list(rest),
      ),
  );
  if (waitsFor("review"))
    node.append(h("a.button", { href: address("/reviews", { run: view.run.run_id }) }, "Open reviews"));
  if (waitsFor("budget") && may("operator")) node.append(button(null, "Raise the budget", () => raiseBudget(view)));
  return node;
}
