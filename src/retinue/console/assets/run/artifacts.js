// A run's files, and the one that the URL names.

import { request, withQuery } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { fileSize } from "../lib/format.js";
import { latestOnly } from "../lib/live.js";
import { currentUrlWith } from "../lib/router.js";
import { icon } from "../parts/icons.js";
import { emptyState, errorState, loading } from "../parts/states.js";
import { longText, markdownView } from "../parts/value.js";
import { traceable } from "./selection.js";
import { markTraced, traceBox } from "./why.js";

const MAX_PREVIEW_BYTES = 2 ** 21;

function preview(view, { name, version, is_text, size }, traced) {
  const path = withQuery(`${view.path}/artifact`, { name, version, reveal: view.reader.revealed || null });
  const body = traceable(h(".box", loading()));
  const decorate = markTraced(traced);
  async function save(event) {
    event.preventDefault();
    const href = URL.createObjectURL(await (await request(path)).blob());
    h("a", { href, download: name.split("/").at(-1) }).click();
    URL.revokeObjectURL(href);
  }
  const fail = (error) => fill(body, errorState(error, read));
  const read = latestOnly(
    async () => (await request(path)).text(),
    (text) =>
      fill(body, /\.(md|markdown)$/i.test(name) ? markdownView(text, decorate) : h(".mono", longText(text, decorate))),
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
  const tools = h(
    ".row.wrap.output-tools",
    h("p.muted.small.grow", "Select any text to see where it came from."),
    traceBox(),
  );
  return [h(".row", h("h3.grow", name), download), body, is_text && tools];
}

/** The name of the artifact to show: the one that was asked for, or else the last. */
export const shownArtifact = (files, asked) => asked ?? files.at(-1)?.name;

/** The list of files, and a preview of the named one with the text `traced` highlighted. */
export function artifacts(view, files, name, traced) {
  if (!name)
    return emptyState("file", "No artifacts", "Files that subagents write, or that a run is given, appear here.");
  const chosen = files.find((file) => file.name === name);
  const link = (file) =>
    h(
      "a",
      { href: currentUrlWith({ artifact: file.name, why: null }), "aria-current": file === chosen ? "true" : null },
      icon("file"),
      h("b.clip", file.name),
      h("span.muted.small.grow.figure.clip", `${file.task_key || "input"} · v${file.version} · ${fileSize(file.size)}`),
    );
  return h(
    ".stack",
    h("nav.files", { "aria-label": "Artifacts" }, files.map(link)),
    chosen ? preview(view, chosen, traced) : emptyState("search", "Not found", `This run has no artifact ${name}.`),
  );
}
