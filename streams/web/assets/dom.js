// Elements are built from nodes, and strings only ever become text.

import { stepName } from './names.js';

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    // The content policy forbids the attribute "style", but not the property.
    if (name === 'style') element.style.cssText = value;
    else element.setAttribute(name, value);
  }
  element.append(...nodesOf(children));
  return element;
}

const nodesOf = children => children.flat(Infinity).filter(child => child || child === 0)
  .map(child => child instanceof Node ? child : new Text(child));

export const el = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) => fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);

export const byId = id => document.getElementById(id);

// show changes only what differs, so that selections, focus and tooltips last.
export function show(id, ...children) {
  const parent = byId(id);
  const focused = parent.contains(document.activeElement) ? document.activeElement.dataset.identity : undefined;
  patch(parent, nodesOf(children));
  if (focused === undefined || document.activeElement.dataset.identity === focused) return;
  // Rows are rewritten in place when they sort, so the focus follows its row's identity, or else rests on the panel.
  const moved = [...parent.querySelectorAll('[data-identity]')].find(element => element.dataset.identity === focused);
  (moved ?? parent).focus({ preventScroll: true });
}

function patch(parent, wanted) {
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
  wanted.forEach((next, i) => {
    const node = parent.childNodes[i];
    if (!node) parent.append(next);
    else if (node.nodeName !== next.nodeName) node.replaceWith(next);
    else if (node instanceof Text) {
      if (node.data !== next.data) node.data = next.data;
    } else if (!node.isEqualNode(next)) {
      for (const name of node.getAttributeNames()) if (!next.hasAttribute(name)) node.removeAttribute(name);
      fill(node, Object.fromEntries([...next.attributes].map(a => [a.name, a.value])), []);
      patch(node, [...next.childNodes]);
    }
  });
}

export const note = text => el('p', { class: 'empty' }, text);

export const pill = (tone, text) => el('span', { class: `pill ${tone}` }, text);

// quoted shows where a key ends, as it may be empty or end in a space.
export const quoted = key => ['“', el('span', { class: 'data' }, key), '”'];

export const who = instance => el('span', { class: 'who', title: instance.name }, el('i', { class: 'dot', style: instance.hue }), instance.name);

export function stepLabel(step) {
  const [heading, detail] = stepName(step);
  return [heading, el('span', { class: 'faint' }, ` ${detail}`)];
}

// table takes columns as [heading, cell function, class]. A narrow page has no row of headings, and labels each cell.
export function table(columns, rows, whenEmpty, maxRows = 200) {
  if (rows.length === 0) return note(whenEmpty);
  return [
    el('table', {},
      el('thead', {}, el('tr', {}, columns.map(([heading, , kind = '']) => el('th', { class: kind, scope: 'col' }, heading)))),
      el('tbody', {}, rows.slice(0, maxRows).map(row => el('tr', {}, columns.map(([heading, cell, kind = '']) =>
        el('td', { class: kind, 'data-label': heading }, cell(row))))))),
    rows.length > maxRows && note(`The first ${maxRows} of ${rows.length}.`),
  ];
}
