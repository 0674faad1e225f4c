// DOM helpers. Users' text is inserted only as text nodes and attribute values, never as HTML.

export const select = (selector) => document.querySelector(selector);

function populateElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === 'function') element[name] = value;
    else if (value != null) element.setAttribute(name, value);
  }
  element.append(...children.filter(Boolean));
  return element;
}

/** Create an element. A function attribute is an event handler; falsy children are skipped. */
export function createElement(tag, attributes = {}, ...children) {
  return populateElement(document.createElement(tag), attributes, children);
}

export function createSvgElement(tag, attributes = {}, ...children) {
  const element = document.createElementNS('http://www.w3.org/2000/svg', tag);
  return populateElement(element, attributes, children);
}

export function createBadge(className, text) {
  return createElement('span', {class: `badge ${className}`}, text);
}

/** Return the relative URL of a file in the output directory. */
export function encodePath(path) {
  return path.toWellFormed().split('/').map(encodeURIComponent).join('/');
}

/** Replace the children, and move the focus to the new element with the same `data-key`. */
export function replaceChildrenKeepingFocus(container, children) {
  const focusedKey = container.contains(document.activeElement) && document.activeElement.dataset.key;
  container.replaceChildren(...children);
  if (!focusedKey) return;
  const candidates = [...container.querySelectorAll('[data-key]')];
  const target = candidates.find(({dataset}) => dataset.key === focusedKey) ?? candidates[0];
  target?.focus({preventScroll: true});
}

/** Replace the options of a `<select>` with `[value, text]` pairs, and keep its value if listed. */
export function replaceOptions(element, options) {
  const {value} = element;
  element.replaceChildren(...options.map(([key, text]) => new Option(text, key, false, key === value)));
}
