// Builds DOM. A string always becomes a text node, so nothing from a run can be markup.

const flattenChildren = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function configure(node, classes, rest) {
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "style") setStyle(node, value);
    else if (typeof value === "boolean" && !name.startsWith("aria-")) node.toggleAttribute(name, value);
    else if (value != null) node.setAttribute(name, value);
  }
  node.classList.add(...classes.filter(Boolean));
  node.append(...flattenChildren(rest));
  return node;
}

/** `h("a.button", { href }, "Open")`. The attributes are optional, and children that are false or null are left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  return configure(document.createElement(tag || "div"), classes, rest);
}

/** Like `h`, for SVG elements. */
export function svg(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  return configure(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, rest);
}

/** Sets CSS properties, custom ones included. */
export function setStyle(node, properties) {
  for (const [name, value] of Object.entries(properties)) node.style.setProperty(name, value);
}

/** Whether the node is scrolled to its end, or nearly. */
export const isAtEnd = (node, slack = 0) => node.scrollHeight - node.scrollTop - node.clientHeight < 40 + slack;

/** Replaces the node's children, and returns the node. */
export function fill(node, ...children) {
  node.replaceChildren(...flattenChildren(children));
  return node;
}

/** For each node that `patch` drew, its id and the JSON of the data that it was drawn from. */
const drawn = new WeakMap();

/**
 * Makes `entries`, each `[id, data, draw]`, the children of `parent`. Only those whose data has changed are drawn
 * again, so a live page keeps its focus, its selection and whatever was unfolded.
 */
export function patch(parent, entries) {
  const existing = new Map([...parent.children].map((node) => [drawn.get(node)?.id, node]));
  let focus;
  const hadFocus = parent.contains(document.activeElement);
  const nodes = entries.filter(Boolean).map(([id, data, draw]) => {
    const [old, signature] = [existing.get(id), JSON.stringify(data)];
    if (old && drawn.get(old).signature === signature) return old;
    const node = draw(data) ?? h("", { hidden: true });
    drawn.set(node, { id, signature });
    if (old?.contains(document.activeElement)) focus = matchingElement(document.activeElement, old, node);
    return node;
  });
  const kept = new Set(nodes);
  for (const node of [...parent.childNodes]) if (!kept.has(node)) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
  focus?.focus({ preventScroll: true });
  if (hadFocus && document.activeElement === document.body) moveFocusTo(parent);
}

/** Focuses the node, or the nearest one around it that is on the screen, so that Tab goes on from there. */
export function moveFocusTo(node) {
  if (!node.checkVisibility()) return node.parentElement && moveFocusTo(node.parentElement);
  if (node.tabIndex < 0) node.tabIndex = -1;
  node.focus({ preventScroll: true });
}

/**
 * Finds the element of a redrawn node that should take over the focus. It matches by text and not by position, so that
 * the focus never moves from "Resume" to a "Cancel" that now stands in its place.
 */
function matchingElement(focused, old, node) {
  if (focused === old) return node;
  const name = (element) => element.ariaLabel ?? element.textContent;
  return [...node.querySelectorAll(focused.localName)].find((other) => name(other) === name(focused));
}
