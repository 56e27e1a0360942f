// The dialog that starts a team.

import { get, may, post, runPath } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { go } from "../lib/router.js";
import { button, field, select } from "./controls.js";
import { ask, dialog } from "./dialog.js";
import { editor } from "./editor.js";
import { notice, sentence } from "./labels.js";
import { empty, failure, loading } from "./states.js";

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

function askForTeam(teams) {
  const about = h(".stack");
  let input;
  function choose() {
    const team = teams.find(({ name }) => name === picker.value);
    input = editor("Input", undefined, team.input);
    const described = team.description && h("p.muted", team.description);
    fill(about, team.error ? notice("failed", "warning", h(".text", sentence(team.error))) : [described, input.node]);
  }
  const picker = select(
    { name: "team", onchange: choose },
    teams.map(({ name }) => [name, name]),
  );
  choose();
  ask("Start a run", {
    content: [field("Team", picker), about, runOptions({ id: true })],
    verb: "Start",
    submit: async (given) => go(runPath((await post("/runs", { ...given, input: input.read() })).run_id)),
  });
}

async function start() {
  const body = h("", loading());
  const waiting = dialog("Start a run", body);
  try {
    const teams = await get("/teams");
    if (!teams.length)
      return fill(body, empty("runs", "This project has no teams", "`retinue init` writes three to start from."));
    if (!waiting.open) return;
    waiting.close();
    askForTeam(teams);
  } catch (error) {
    fill(body, failure(error));
  }
}

export const startButton = () => may("operator") && button("plus", "Start a run", start, "primary");
