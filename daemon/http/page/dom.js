// Builds elements, and brings the page in line with them. Strings only ever become text.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | false | undefined>} Attributes */

/** @param {HTMLElement | SVGElement} element @param {Attributes} attributes @param {Child[]} children */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value !== undefined) setAttribute(element, name, String(value));
  }
  element.append(...present(children));
  return element;
}

/** @param {Child[]} children */
const present = (children) => /** @type {(Node | string)[]} */ (children.filter(Boolean));

/** @param {HTMLElement | SVGElement} element @param {string} name @param {string} value */
function setAttribute(element, name, value) {
  // The Content-Security-Policy forbids the attribute, but not the property.
  if (name === 'style') element.style.cssText = value;
  else element.setAttribute(name, value);
}

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);

/** @param {string} className @param {Child[]} children */
export const span = (className, ...children) => html('span', {class: className}, ...children);

/** @param {string} className @param {Child[]} children */
export const div = (className, ...children) => html('div', {class: className}, ...children);

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {Node} node */
const keyOf = (node) => `${node.nodeName} ${node instanceof Element ? node.getAttribute('data-key') : ''}`;

/** @param {Node} live @param {Node} fresh */
function patch(live, fresh) {
  if (live.isEqualNode(fresh)) return;
  if (!(live instanceof HTMLElement || live instanceof SVGElement) || !(fresh instanceof Element)) {
    live.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of live.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) live.removeAttribute(name);
  }
  for (const {name, value} of fresh.attributes) {
    if (live.getAttribute(name) !== value) setAttribute(live, name, value);
  }
  patchChildren(live, [...fresh.childNodes]);
}

/** @param {Element} parent @param {Node[]} children */
function patchChildren(parent, children) {
  /** @type {Map<string, Node[]>} */
  const unused = new Map();
  for (const node of parent.childNodes) {
    const key = keyOf(node);
    if (!unused.get(key)?.push(node)) unused.set(key, [node]);
  }
  const nodes = children.map((fresh) => {
    const live = unused.get(keyOf(fresh))?.shift();
    if (live) patch(live, fresh);
    return live ?? fresh;
  });
  for (const node of [...unused.values()].flat()) parent.removeChild(node);
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * Gives `parent` these children. A node that has the tag and `data-key` of a new one is changed in place, so that focus
 * and selected text last.
 * @param {Element} parent @param {Child[]} children
 */
export function update(parent, ...children) {
  const focused = document.activeElement;
  patchChildren(
    parent,
    present(children).map((child) => (typeof child === 'string' ? new Text(child) : child)),
  );
  // Moving an element takes its focus away.
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({preventScroll: true});
}
