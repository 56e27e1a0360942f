// Changes to files, each as a diff.

import { h } from "../lib/dom.js";
import { pluralize } from "../lib/format.js";

const MAX_UNFOLDED = 20;
const MARKS = { "+": "added", "-": "removed", "@": "hunk" };

function lines({ diff, path }, linkTo) {
  let number = 0;
  return diff.split("\n").map((text) => {
    if (text[0] === "@") number = Number(/\+(\d+)/.exec(text)?.[1]) - 1;
    const isKept = text[0] === "+" || text[0] === " ";
    if (isKept) number += 1;
    const place = `${path}:${number}`;
    const label =
      linkTo && text[0] === "+"
        ? h("a.number", { href: linkTo(place), title: `Which call wrote ${place}?` }, number)
        : h("span.number", isKept && number);
    return h(".line", { "data-mark": MARKS[text[0]] }, label, h("span", text));
  });
}

function fileView(file, unfolded, linkTo) {
  const head = h(
    "summary",
    h("code.grow", file.old_path ? `${file.old_path} → ${file.path}` : file.path),
    file.kind !== "modified" && h("span.tag", file.kind),
    file.diff && [h("span.added", `+${file.added}`), h("span.removed", `−${file.removed}`)],
  );
  const body = () => [file.note && h("p.muted", file.note), file.diff && h(".lines", lines(file, linkTo))];
  const unfold = () => node.children.length === 1 && node.append(h("", body()));
  const node = h("details.file-change", { open: unfolded, ontoggle: unfold }, head);
  if (unfolded) unfold();
  return node;
}

/** With `linkTo`, the number of each new line links to what that gives for `path:line`. */
export const changesView = ({ files, left_out }, linkTo) =>
  h(
    ".file-changes",
    files.map((file, index) => fileView(file, index < MAX_UNFOLDED, linkTo)),
    left_out > 0 && h("p.muted", `And ${pluralize(left_out, "more file")}. `, h("code", "retinue patch"), " has all."),
  );
