// The filters of a list. Each is one parameter of the URL, and each active one is shown with a link that removes it.
//
// A filter is `{ name, label }`, and may have:
//   search   the placeholder of a search box for it
//   choices  pairs of value and text for a drop-down list, the first with the value ""
//   many     if the parameter may be repeated. Its value is then a list
//   show     a function that words a value
// With neither `search` nor `choices`, only links set it.

import { get } from "../lib/api.js";
import { h, patch } from "../lib/dom.js";
import { dateTime } from "../lib/format.js";
import { currentUrlWith, navigate } from "../lib/router.js";
import { select } from "./controls.js";
import { icon } from "./icons.js";

const TYPING_PAUSE = 250;

const activeValues = ({ name, many }) =>
  new URLSearchParams(location.search)
    .getAll(name)
    .filter(Boolean)
    .slice(many ? 0 : -1);

function searchBox({ name, search }) {
  let timer;
  const apply = () => navigate(currentUrlWith({ [name]: box.value.trim(), page: null }), { replace: true });
  function oninput() {
    clearTimeout(timer);
    timer = setTimeout(() => box.isConnected && apply(), TYPING_PAUSE);
  }
  const box = h("input", { type: "search", "aria-label": search, placeholder: search, name, oninput });
  return h(".search", icon("search"), box);
}

function dropDown({ name, label, choices, show = String }, chosen = "") {
  const all = choices.some(([value]) => value === chosen) ? choices : [...choices, [chosen, show(chosen)]];
  const onchange = ({ target }) => navigate(currentUrlWith({ [name]: target.value, page: null }));
  return select({ "aria-label": label, onchange }, all, chosen);
}

function chip(filter, value) {
  const { name, label, choices, show = String } = filter;
  const text = `${label}: ${choices?.find(([one]) => one === value)?.[1] ?? show(value)}`;
  const href = currentUrlWith({ [name]: activeValues(filter).filter((one) => one !== value), page: null });
  return h("a.chip", { href, "aria-label": `Remove the filter ${text}` }, h("span.clip", text), icon("close"));
}

/** A page's filters. Pass `values()` to the API, and nothing can narrow the list without being shown in `node`. */
export class Filters {
  #controls = h(".filters");
  #chips = h(".chips");
  #filters;
  #searched = {};

  constructor(filters) {
    this.#filters = filters.map((filter) => ({ ...filter }));
    this.node = h(".filter-bar", { role: "search" }, this.#controls, this.#chips);
    this.refresh();
  }

  /** The active filters, by name. */
  values() {
    const active = this.#filters.map((filter) => [filter, activeValues(filter)]).filter(([, all]) => all.length);
    return Object.fromEntries(active.map(([{ name, many }, all]) => [name, many ? all : all[0]]));
  }

  /** Whether any filter is set. */
  get active() {
    return Object.keys(this.values()).length > 0;
  }

  /** This page's URL with none of the filters. */
  get clearedUrl() {
    return currentUrlWith({ ...Object.fromEntries(this.#filters.map(({ name }) => [name, null])), page: null });
  }

  /** Replaces the choices of one filter, as when they come from the server. */
  setChoices(name, choices) {
    this.#filters.find((filter) => filter.name === name).choices = choices;
    this.refresh();
  }

  /** Draws what the URL says. Call it when the query has changed. */
  refresh() {
    const values = this.values();
    const control = (filter) =>
      filter.search
        ? [filter.name, null, () => searchBox(filter)]
        : filter.choices && [
            filter.name,
            [filter.choices, values[filter.name]],
            () => dropDown(filter, values[filter.name]),
          ];
    patch(this.#controls, this.#filters.map(control));
    for (const box of this.#controls.querySelectorAll("[type=search]")) {
      const wanted = values[box.name] ?? "";
      // Only a change of the URL counts, or a redraw would undo what is being typed.
      if (wanted !== this.#searched[box.name] && wanted !== box.value.trim()) box.value = wanted;
      this.#searched[box.name] = wanted;
    }
    const chips = this.#filters.flatMap((filter) =>
      activeValues(filter).map((value) => [`${filter.name}=${value}`, location.search, () => chip(filter, value)]),
    );
    const clear = () => h("a.button.link", { href: this.clearedUrl }, "Remove all filters");
    patch(this.#chips, [...chips, chips.length > 1 && ["all", location.search, clear]]);
  }
}

const showMoment = (value) => (/^\d{4}-\d\d-\d\dT/.test(value) && Date.parse(value) ? dateTime(value) : value);

/** The filters by the time at which a run was created. */
export const PERIOD = [
  {
    name: "since",
    label: "Period",
    choices: [
      ["", "All time"],
      ["1h", "Last hour"],
      ["24h", "Last 24 hours"],
      ["7d", "Last 7 days"],
      ["30d", "Last 30 days"],
    ],
    show: (value) => `Since ${showMoment(value)}`,
  },
  { name: "until", label: "Before", show: showMoment },
];

/** The filter by a run's labels, each as `NAME=VALUE`. */
export const LABEL = { name: "label", label: "Label", many: true };

/** The filter by team. `offerTeams` gives it its choices. */
export const TEAM = { name: "team", label: "Team", choices: [["", "All teams"]] };

/** Makes every team that has a run on record a choice of the filter `TEAM`. */
export async function offerTeams(filters) {
  const names = await get("/team-names");
  filters.setChoices(TEAM.name, [...TEAM.choices, ...names.map((name) => [name, name])]);
}
