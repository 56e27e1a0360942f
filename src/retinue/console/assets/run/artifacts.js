// A run's files, and the one that the URL names.

import { address, request } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { latest } from "../lib/live.js";
import { here } from "../lib/router.js";
import { icon } from "../parts/icons.js";
import { empty, failure, loading } from "../parts/states.js";
import { longText, rendered } from "../parts/value.js";

const LARGEST_SHOWN = 2 ** 21;

const size = (bytes) =>
  bytes < 1000
    ? `${bytes} B`
    : bytes < 1e6
      ? `${Math.round(bytes / 1e3)} kB`
      : `${number(+(bytes / 1e6).toFixed(1))} MB`;

function preview(view, { name, version, is_text, size }) {
  const path = address(`${view.path}/artifact`, { name, version, reveal: view.lens.revealed || null });
  const body = h(".box", loading());
  async function save(event) {
    event.preventDefault();
    const href = URL.createObjectURL(await (await request(path)).blob());
    h("a", { href, download: name.split("/").at(-1) }).click();
    URL.revokeObjectURL(href);
  }
  const fail = (error) => fill(body, failure(error));
  const read = latest(
    async () => (await request(path)).text(),
    (text) => fill(body, /\.(md|markdown)$/i.test(name) ? rendered(text) : h(".mono", longText(text))),
    fail,
  );
  if (is_text && size <= LARGEST_SHOWN) read();
  else fill(body, empty("file", "No preview", is_text ? "It is too large to show here." : "It is not text."));
  const download = h(
    "a.button",
    { href: `/api${path}`, download: "", onclick: (event) => save(event).catch(fail) },
    icon("download"),
    "Download",
  );
  return [h(".row", h("h3.grow", name), download), body];
}

export function artifacts(view, files, name) {
  if (!files.length)
    return empty("file", "No artifacts", "Files that subagents write, or that a run is given, appear here.");
  const chosen = files.find((file) => file.name === name) ?? files.at(-1);
  const link = (file) =>
    h(
      "a",
      { href: here({ artifact: file.name }), "aria-current": file === chosen ? "true" : null },
      icon("file"),
      h("b.clip", file.name),
      h("span.muted.small.grow.figure.clip", `${file.task_key || "input"} · v${file.version} · ${size(file.size)}`),
    );
  return h(".stack", h("nav.files", { "aria-label": "Artifacts" }, files.map(link)), preview(view, chosen));
}
