// Files that a person picks for a run's input. The server reads them as it does for `-i FIELD=@FILE`.

import { post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { fileSize, isObject } from "../lib/format.js";
import { button, iconButton } from "../parts/controls.js";
import { isFile } from "./schema.js";

const MAX_BYTES = 32 * 2 ** 20;

const base64 = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(file.size ? reader.result.slice(reader.result.lastIndexOf(",") + 1) : "");
    reader.onerror = () => reject(new Error(`${file.name} could not be read. Pick files, and no folder.`));
    reader.readAsDataURL(file);
  });

function artifactsIn(value) {
  if (isFile(value)) return [value.artifact];
  return Array.isArray(value) || isObject(value) ? Object.values(value).flatMap(artifactsIn) : [];
}

/** The files of one form. `input` is the value that the form began with, which may name files already. */
export class Uploads {
  #contents = new Map();
  #earlier;
  #reading = 0;

  constructor(input) {
    this.#earlier = artifactsIn(input);
  }

  /** The new files that the value names, as the API takes them. */
  filesOf(value) {
    if (this.#reading) throw new Error("A file is still being read. Try again in a moment.");
    const names = artifactsIn(value).filter((name) => this.#contents.has(name));
    return Object.fromEntries(names.map((name) => [name, this.#contents.get(name)]));
  }

  /** The value that those files give for a field with this schema. */
  async read(field, json_schema, picked) {
    const bytes = picked.reduce((sum, file) => sum + file.size, 0);
    if (bytes > MAX_BYTES) {
      throw new Error(`That is ${fileSize(bytes)}, and the console takes 32 MiB. Use retinue run -i FIELD=@FILE.`);
    }
    this.#reading++;
    try {
      const files = await Promise.all(picked.map(async (file) => ({ name: file.name, content: await base64(file) })));
      const taken = [...this.#earlier, ...this.#contents.keys()];
      const { value, artifacts } = await post("/uploads", { field, json_schema, files, taken });
      for (const [name, index] of Object.entries(artifacts)) this.#contents.set(name, files[index].content);
      return value;
    } finally {
      this.#reading--;
    }
  }
}

/**
 * A `button` that picks files for a slot and passes their value to `take`, and a line for its `error`. With no `label`
 * the button is an icon. Null if the form takes no files.
 */
export function filePicker({ name, schema, form }, label, take) {
  if (!form.uploads) return null;
  const error = h("p.form-error", { "aria-live": "polite" });
  const input = h("input", { type: "file", hidden: true, multiple: schema.type === "array", onchange });
  const open = () => input.click();
  const opener = label ? button("upload", label, open) : iconButton("upload", `Fill ${name} from a file`, open);
  if (label) opener.ariaLabel = `${label} for ${name}`;
  async function onchange() {
    const [picked, { $defs, definitions }] = [[...input.files], form.schema ?? {}];
    input.value = "";
    if (!picked.length) return;
    fill(error);
    opener.ariaBusy = "true";
    try {
      take(await form.uploads.read(name, { ...schema, $defs, definitions }, picked));
      form.onChange();
    } catch (failure) {
      fill(error, failure.message);
    }
    opener.ariaBusy = null;
  }
  return { button: [opener, input], error };
}
