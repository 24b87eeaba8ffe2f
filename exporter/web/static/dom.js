// Builds elements, and brings the page into line with them without replacing what is there.

const SVG_TAGS = new Set(["svg", "line", "rect", "circle", "path", "text"]);
// Control characters, and those with which a name could reverse the figures that follow it.
const UNPRINTABLE = /[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;
const HANDLERS = ["onclick", "onchange", "onsubmit", "ontoggle", "onkeydown"];

/** `h("p.note", {title}, ...children)`. A string is always text. `key` tells siblings apart. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  const { key = "", ...attributes } = children[0]?.constructor === Object ? children.shift() : {};
  element.key = `${tag}.${classes[0]} ${key}`;
  if (classes.length) element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (HANDLERS.includes(name)) element[name] = value;
    else if (isShown(value)) element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity).filter(isShown)) {
    element.append(child instanceof Node ? child : String(child).replace(UNPRINTABLE, "\ufffd"));
  }
  return element;
}

/** Nodes that stay are never moved, so they keep their focus, selection and typed text. */
export function patch(parent, wanted) {
  const spare = new Map();
  for (const node of parent.childNodes) {
    if (!spare.has(node.key)) spare.set(node.key, []);
    spare.get(node.key).push(node);
  }
  const nodes = wanted.map((fresh) => update(spare.get(fresh.key)?.shift(), fresh));
  for (const node of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function update(node, fresh) {
  if (!node) return fresh;
  if (node instanceof Text) {
    if (node.data !== fresh.data) node.data = fresh.data;
    return node;
  }
  for (const name of node.getAttributeNames()) {
    // Whether a section is open is the reader's choice.
    if (name !== "open" && !fresh.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  for (const name of HANDLERS) node[name] = fresh[name];
  // Once the reader has picked an option, its attribute no longer selects it.
  if (node instanceof HTMLOptionElement && node.defaultSelected) node.selected ||= true;
  patch(node, [...fresh.childNodes]);
  return node;
}

function isShown(value) {
  return value !== null && value !== undefined && value !== false;
}
