// Small parts that several sections use.

import {div, html, span, svg} from './dom.js';
import * as format from './format.js';
import {pages} from './view.js';

/** @typedef {import('./dom.js').Child} Child */

/** @type {Record<ServerStatus['state'], Level>} */
export const STATE_LEVELS = {down: 'critical', draining: 'note', up: 'ok'};

/**
 * Each level has its own shape, so that none is told by colour alone.
 * @param {Level} level @param {string} [label]
 */
export const icon = (level, label) =>
  svg(
    'svg',
    {class: `icon ${level}`, ...(label ? {role: 'img', 'aria-label': label} : {'aria-hidden': 'true'})},
    svg('use', {href: `#icon-${level}`}),
  );

/** @param {Level} level @param {string} text */
export const tag = (level, text) => span(`tag ${level}`, level !== 'note' && icon(level), text);

/**
 * A button whose click main.js passes to the action of that name.
 * @param {string} action @param {string} value
 * @param {import('./dom.js').Attributes} attributes @param {Child[]} children
 */
export const button = (action, value, attributes, ...children) =>
  html('button', {type: 'button', 'data-action': action, 'data-value': value, ...attributes}, ...children);

/**
 * One page of a list, which keeps the document small, and the buttons that turn it.
 * @template T @param {string} name @param {T[]} items @param {number} size @param {string} noun
 */
export function paged(name, items, size, noun) {
  if (items.length <= size) return {shown: items, pager: null};
  const last = Math.ceil(items.length / size) - 1;
  const page = Math.min(pages.get(name) ?? 0, last);
  const shown = items.slice(page * size, (page + 1) * size);
  // A disabled button would lose the focus.
  const turn = (/** @type {string} */ label, /** @type {number} */ to) =>
    button(
      'turn-page',
      name,
      {'data-page': to, 'aria-disabled': to === page && 'true', 'aria-label': `${label} ${noun}s`},
      label,
    );
  const range = `${format.count(page * size + 1)} to ${format.count(page * size + shown.length)}`;
  const pager = div(
    'pager',
    span('muted', `${range} of ${format.plural(items.length, noun)}`),
    turn('Previous', Math.max(page - 1, 0)),
    turn('Next', Math.min(page + 1, last)),
  );
  pager.dataset.key = 'pager';
  return {shown, pager};
}
