// Line icons on a grid of 16.

import { svg } from "../lib/dom.js";

const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 1 0 0-12.5";
const PATHS = {
  succeeded: `${RING}M5.4 8.2l1.8 1.8 3.4-3.8`,
  failed: `${RING}M5.9 5.9l4.2 4.2M10.1 5.9l-4.2 4.2`,
  timed_out: `${RING}M8 4.8V8l2.2 1.4`,
  cancelled: `${RING}M3.7 3.7l8.6 8.6`,
  skipped: `${RING}M5.5 8h5`,
  pending: RING,
  running: "M8 1.75A6.25 6.25 0 1 1 1.75 8",
  paused: `${RING}M6.5 5.8v4.4M9.5 5.8v4.4`,
  person: "M8 2.2a2.7 2.7 0 1 0 0 5.4a2.7 2.7 0 1 0 0-5.4M2.8 13.8c.5-2.6 2.5-3.9 5.2-3.9s4.7 1.3 5.2 3.9",
  again: "M13.5 8a5.5 5.5 0 1 1-1.8-4.1L13.4 5.5M13.5 2.3v3.3h-3.3",
  runs: "M2 3.5h8M4.5 8h6M8 12.5h6",
  inbox: "M2 9l1.8-6h8.4L14 9v4H2zM2 9h3.3l.9 1.6h3.6l.9-1.6H14",
  diff: "M2 2.5h4.5v11H2zM9.5 2.5H14v11H9.5z",
  stats: "M3 13.5V8.5M8 13.5v-11M13 13.5V6",
  plus: "M8 3v10M3 8h10",
  close: "M4 4l8 8M12 4l-8 8",
  check: "M3 8.5l3.3 3.3L13 4.5",
  right: "M6 4l4 4-4 4",
  left: "M10 4L6 8l4 4",
  more: "M3 7.6v.8M8 7.6v.8M13 7.6v.8",
  search: "M7 2.5a4.5 4.5 0 1 0 0 9a4.5 4.5 0 1 0 0-9M10.4 10.4l3.1 3.1",
  pause: "M5.5 3.5v9M10.5 3.5v9",
  play: "M4.5 3l8.5 5-8.5 5z",
  fork: "M8 14V9L3.5 5.5V2M8 9l4.5-3.5V2",
  shield: "M8 1.8l5 1.9v4c0 3.2-2 5.3-5 6.5-3-1.2-5-3.3-5-6.5v-4zM5.9 7.9l1.5 1.5 2.7-3",
  eye: "M1.5 8C3 5 5.2 3.5 8 3.5S13 5 14.5 8C13 11 10.8 12.5 8 12.5S3 11 1.5 8M8 6.2a1.8 1.8 0 1 0 0 3.6a1.8 1.8 0 1 0 0-3.6",
  away: "M9 2.5h4.5V7M13.5 2.5L7.5 8.5M11.5 10v3.5h-9v-9H6",
  copy: "M5.5 5.5h8v8h-8zM10.5 3V2.5h-8v8H3",
  download: "M8 2v8M4.8 7L8 10.2 11.2 7M2.5 13.5h11",
  upload: "M8 10.2V2M4.8 5.2L8 2l3.2 3.2M2.5 13.5h11",
  edit: "M2.5 13.5l.7-3.2 7.8-7.8 2.5 2.5-7.8 7.8z",
  back: "M6 3L2.5 6.5 6 10M2.5 6.5H10a3.25 3.25 0 0 1 0 6.5H8",
  warning: "M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.1",
  model: "M8 1.8l1.6 4.6L14.2 8l-4.6 1.6L8 14.2 6.4 9.6 1.8 8l4.6-1.6z",
  tool: "M2 3h12v10H2zM4.8 6.2L6.8 8l-2 1.8M8.5 10h2.7",
  file: "M3.5 1.8H9l3.5 3.5v8.9h-9zM9 1.8v3.5h3.5",
  delegate: "M3 2.5V8a2 2 0 0 0 2 2h8M10 7l3 3-3 3",
  decision: "M8 1.8L14.2 8 8 14.2 1.8 8z",
  code: "M5.5 4.5L2 8l3.5 3.5M10.5 4.5L14 8l-3.5 3.5",
  theme: `${RING}M8 1.75v12.5M8 5.5l2.6-2.6M8 9l4.7-4.7M8 12.5l5.8-5.8`,
  leave: "M6.5 2.5h-4v11h4M6.5 8H14M11 5l3 3-3 3",
};

/** A decorative icon, which screen readers skip. */
export const icon = (name) =>
  svg("svg.icon", { viewBox: "0 0 16 16", "aria-hidden": true, "data-icon": name }, svg("path", { d: PATHS[name] }));
