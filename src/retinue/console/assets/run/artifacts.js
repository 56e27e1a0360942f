// A run's files, and the one that the URL names.

import { request, withQuery } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { latestOnly } from "../lib/live.js";
import { currentUrlWith } from "../lib/router.js";
import { icon } from "../parts/icons.js";
import { emptyState, errorState, loading } from "../parts/states.js";
import { longText, markdownView } from "../parts/value.js";

const MAX_PREVIEW_BYTES = 2 ** 21;

const size = (bytes) =>
  bytes < 1000
    ? `${bytes} B`
    : bytes < 1e6
      ? `${Math.round(bytes / 1e3)} kB`
      : `${number(+(bytes / 1e6).toFixed(1))} MB`;

function preview(view, { name, version, is_text, size }) {
  const path = withQuery(`${view.path}/artifact`, { name, version, reveal: view.reader.revealed || null });
  const body = h(".box", loading());
  async function save(event) {
    event.preventDefault();
    const href = URL.createObjectURL(await (await request(path)).blob());
    h("a", { href, download: name.split("/").at(-1) }).click();
    URL.revokeObjectURL(href);
  }
  const fail = (error) => fill(body, errorState(error));
  const read = latestOnly(
    async () => (await request(path)).text(),
    (text) => fill(body, /\.(md|markdown)$/i.test(name) ? markdownView(text) : h(".mono", longText(text))),
    fail,
  );
  if (is_text && size <= MAX_PREVIEW_BYTES) read();
  else fill(body, emptyState("file", "No preview", is_text ? "It is too large to show here." : "It is not text."));
  const download = h(
    "a.button",
    { href: `/api${path}`, download: "", onclick: (event) => save(event).catch(fail) },
    icon("download"),
    "Download",
  );
  return [h(".row", h("h3.grow", name), download), body];
}

/** The list of files, and a preview of the named one or else the last. */
export function artifacts(view, files, name) {
  if (!files.length)
    return emptyState("file", "No artifacts", "Files that subagents write, or that a run is given, appear here.");
  const chosen = files.find((file) => file.name === name) ?? files.at(-1);
  const link = (file) =>
    h(
      "a",
      { href: currentUrlWith({ artifact: file.name }), "aria-current": file === chosen ? "true" : null },
      icon("file"),
      h("b.clip", file.name),
      h("span.muted.small.grow.figure.clip", `${file.task_key || "input"} · v${file.version} · ${size(file.size)}`),
    );
  return h(".stack", h("nav.files", { "aria-label": "Artifacts" }, files.map(link)), preview(view, chosen));
}
