// The dialog that starts a team.

import { get, hasRole, post, runPath } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { navigate } from "../lib/router.js";
import { button, field, select } from "./controls.js";
import { dialog, formDialog } from "./dialog.js";
import { editor } from "./editor.js";
import { notice, withInlineCode } from "./labels.js";
import { emptyState, errorState, loading } from "./states.js";

/** The folded options of a new run. It asks for a run id only if `id` is set. */
export const runOptions = ({ id }, ...more) =>
  h(
    "details.fold",
    h("summary", "Options"),
    h(
      ".stack",
      id && field("Run id", h("input", { name: "id", placeholder: "Made up if left empty" })),
      field("Model", h("input", { name: "model", placeholder: "For all subagents, like anthropic:claude-sonnet-4-5" })),
      field("Budget", h("input", { name: "budget", placeholder: "Like 200k, or 2usd" })),
      more,
    ),
  );

function openTeamForm(teams) {
  const teamDetails = h(".stack");
  let input;
  function choose() {
    const team = teams.find(({ name }) => name === picker.value);
    input = editor("Input", undefined, team.input);
    const described = team.description && h("p.muted", team.description);
    fill(
      teamDetails,
      team.error ? notice("failed", "warning", h(".text", withInlineCode(team.error))) : [described, input.node],
    );
  }
  const picker = select(
    { name: "team", onchange: choose },
    teams.map(({ name }) => [name, name]),
  );
  const thread = field("Thread", h("input", { name: "thread", placeholder: "Runs of one name follow one another" }));
  choose();
  formDialog("Start a run", {
    content: [field("Team", picker), teamDetails, runOptions({ id: true }, thread)],
    verb: "Start",
    submit: async (values) =>
      navigate(runPath((await post("/runs", { ...values, input: input.read(), stream: true })).run_id)),
  });
}

async function start() {
  const body = h("", loading());
  const loadingDialog = dialog("Start a run", body);
  try {
    const teams = await get("/teams");
    if (!teams.length)
      return fill(body, emptyState("runs", "This project has no teams", "`retinue init` writes three to start from."));
    if (!loadingDialog.open) return;
    loadingDialog.close();
    openTeamForm(teams);
  } catch (error) {
    fill(body, errorState(error));
  }
}

/** The button that opens the dialog, for operators only. */
export const startButton = () => hasRole("operator") && button("plus", "Start a run", start, "primary");
