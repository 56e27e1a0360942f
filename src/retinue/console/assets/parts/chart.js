// Charts, as SVG.

import { fill, h, svg } from "../lib/dom.js";

/** Of a plot, in pixels. */
export const HEIGHT = 170;
const MARGIN = { top: 8, right: 4, bottom: 22, left: 54 };

/** The first of 1, 2, 5, 10, 20 and so on that is at least `minStep`. */
export function roundStep(minStep) {
  const power = 10 ** Math.floor(Math.log10(minStep));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= minStep);
}

/** A labelled line at zero and at each of `lines` steps above it. `y` gives an amount's place. */
export const gridLines = ({ lines, step, y, left, right }, format) =>
  Array.from({ length: lines + 1 }, (_, index) => [
    svg("line", { x1: left, x2: right, y1: y(index * step), y2: y(index * step) }),
    svg("text", { x: left - 8, y: y(index * step) + 4, "text-anchor": "end" }, format(index * step)),
  ]);

/** An element that holds what `draw(width)` gives, and draws it again when its width changes. */
export function plotArea(draw) {
  const area = h(".plot");
  new ResizeObserver(() => area.clientWidth && fill(area, draw(area.clientWidth))).observe(area);
  return area;
}

/** The name and the colour of each series. */
export const legend = (series) =>
  h(
    "ul.legend",
    series.map(({ name, tone }) => h("li", h("i", { "data-status": tone }), name)),
  );

const figure = (title, series, ...content) =>
  h("figure.card.chart", h("figcaption.row", h("h3.grow", title), series.length > 1 && legend(series)), content);

const describeValues = (point, series, format) =>
  series.map(({ name, of }) => `${name}: ${format(of(point))}`).join(", ");

function plot(width, { title, points, series, label, link, format, minStep = 1 }) {
  const totals = points.map((point) => series.reduce((sum, { of }) => sum + of(point), 0));
  const step = roundStep(Math.max(Math.max(...totals) / 4, minStep));
  const lines = Math.max(...totals.map((total) => Math.ceil(total / step)), 1);
  const y = (amount) => HEIGHT - MARGIN.bottom - (amount / (lines * step)) * (HEIGHT - MARGIN.top - MARGIN.bottom);
  const slot = (width - MARGIN.left - MARGIN.right) / points.length;
  const [thickness, labelEvery] = [Math.max(Math.min(slot * 0.7, 36), 1), Math.ceil(76 / slot)];
  const grid = gridLines({ lines, step, y, left: MARGIN.left, right: width }, (amount) =>
    amount ? format(amount) : "0",
  );
  const column = (point, index) => {
    const middle = MARGIN.left + slot * (index + 0.5);
    let top = 0;
    const blocks = series.map(({ of, tone }) => {
      const height = y(0) - y(of(point));
      top += of(point);
      return svg("rect.mark", {
        "data-status": tone,
        x: middle - thickness / 2,
        y: y(top),
        width: thickness,
        height,
        rx: 1.5,
      });
    });
    const labelled = index % labelEvery === 0 && middle < width - 26;
    const [href, description] = [link(point), `${label(point)}. ${describeValues(point, series, format)}`];
    return svg(
      href ? "a" : "g",
      href ? { href, "aria-label": description } : { "aria-hidden": true },
      svg("title", description),
      svg("rect.period", { x: middle - slot / 2, y: 0, width: slot, height: y(0) }),
      blocks,
      labelled && svg("text", { x: middle, y: HEIGHT - 4, "text-anchor": "middle" }, label(point)),
    );
  };
  const summary = `${title}: ${format(Math.max(...totals))} at most, over ${points.length} periods`;
  return svg("svg", { width, height: HEIGHT, role: "group", "aria-label": summary }, grid, points.map(column));
}

/**
 * Stacked columns over time. Each of `series` is `{ name, tone, of }`, where `of(point)` is its amount. A column leads
 * to `link(point)`, if that gives an address.
 */
export function columns(options) {
  const area = plotArea((width) => plot(width, options));
  return figure(options.title, options.series, area);
}

/** One bar for each point, with its series laid over one another, the last at the back. `fixedMax` fixes the scale. */
export function bars({ title, points, series, label, link, format, emptyText, fixedMax }) {
  const longest = fixedMax ?? Math.max(...points.map(series.at(-1).of));
  const bar = (point) =>
    h(
      "a",
      { href: link(point) },
      h("span.clip", { title: label(point) }, label(point)),
      svg(
        "svg",
        { height: 12, "aria-hidden": true },
        fixedMax && svg("rect.whole", { width: "100%", height: 12, rx: 3 }),
        series
          .toReversed()
          .map(({ of, tone }) =>
            svg("rect.mark", { "data-status": tone, width: `${(100 * of(point)) / longest}%`, height: 12, rx: 3 }),
          ),
      ),
      h("span.figure", series.map(({ of }) => format(of(point))).join(" / ")),
    );
  return figure(title, series, points.length ? h(".bars", points.map(bar)) : h("p.muted.nothing", emptyText));
}
