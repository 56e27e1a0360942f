// The dialog that starts a team.

import { Uploads } from "../forms/uploads.js";
import { get, hasRole, post, runPath } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { navigate } from "../lib/router.js";
import { button, field, select } from "./controls.js";
import { dialog, formDialog } from "./dialog.js";
import { editor } from "./editor.js";
import { notice, withInlineCode } from "./labels.js";
import { emptyState, errorState, loading } from "./states.js";

/** The folded options of a new run. It asks for a run id only if `id` is set. `model` is the one in force, if any. */
export const runOptions = ({ id, model, open }, ...more) =>
  h(
    "details.fold",
    { open },
    h("summary", "Options"),
    h(
      ".stack",
      id && field("Run id", h("input", { name: "id", placeholder: "Made up if left empty" })),
      field(
        "Model",
        h("input", { name: "model", value: model, placeholder: "For all subagents, like anthropic:claude-sonnet-5-5" }),
      ),
      more,
      field("Budget", h("input", { name: "budget", placeholder: "Like 200k, or 2usd" })),
    ),
  );

/** To the API, starting an id that is in use means a rerun, which is not what this dialog offers. */
async function refuseUsedId(id) {
  const run = await get(runPath(id), { content: false }).catch((error) => {
    if (error.status !== 404) throw error;
  });
  if (run?.run_id === id && run.error_type !== "not_started") {
    throw new Error(`There is a run ${id} already. Choose another id, or open that run and press Rerun.`);
  }
}

function labelsIn(text) {
  const pair = (line) => {
    const found = /^([^=]+)=(.*)$/.exec(line);
    if (!found) throw new Error(`"${line}" is not a label. Write it like customer=acme.`);
    return [found[1].trim(), found[2]];
  };
  const lines = text.split("\n").filter((line) => line.trim());
  return Object.fromEntries(lines.map(pair));
}

function openTeamForm(teams) {
  const teamDetails = h(".stack");
  let input;
  let uploads;
  function choose() {
    const team = teams.find(({ name }) => name === picker.value);
    uploads = new Uploads();
    input = editor("Input", undefined, team.input, uploads);
    const described = team.description && h("p.muted", team.description);
    fill(
      teamDetails,
      team.error ? notice("failed", "warning", h(".text", withInlineCode(team.error))) : [described, input.node],
    );
    (team.uses_thread ? teamDetails : options.lastChild).append(thread);
  }
  const picker = select(
    { name: "team", onchange: choose },
    teams.map(({ name }) => [name, name]),
  );
  const thread = field("Thread", h("input", { name: "thread", placeholder: "Runs of one name follow one another" }));
  const labels = h("textarea", { rows: 2, placeholder: "One on each line, like customer=acme" });
  const options = runOptions({ id: true }, field("Labels", labels));
  choose();
  formDialog("Start a run", {
    content: [field("Team", picker), teamDetails, options],
    verb: "Start",
    async submit(values) {
      const value = input.read();
      const files = uploads.filesOf(value);
      if (values.id) await refuseUsedId(values.id);
      const request = { ...values, input: value, files, labels: labelsIn(labels.value), stream: true };
      navigate(runPath((await post("/runs", request)).run_id));
    },
  });
}

async function start() {
  const body = h("", loading());
  const loadingDialog = dialog("Start a run", body);
  try {
    const teams = await get("/teams");
    if (!teams.length)
      return fill(body, emptyState("runs", "This project has no teams", "`retinue init` writes some to start from."));
    if (!loadingDialog.open) return;
    loadingDialog.close();
    openTeamForm(teams);
  } catch (error) {
    fill(
      body,
      errorState(error, () => loadingDialog.close() ?? start()),
    );
  }
}

/** The button that opens the dialog, for operators only. */
export const startButton = () => hasRole("operator") && button("plus", "Start a run", start, "primary");
