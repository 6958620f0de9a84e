// What the viewer has chosen. Filters and orders are kept in the address, so that a link shows the same.

const DEFAULTS = {listeners: '', order: 'name', servers: '', sort: 'state'};
const DISMISSED = 'culvert.dismissed';

/** @typedef {keyof typeof DEFAULTS} Setting */

const query = new URLSearchParams(location.search);

/** @param {Setting} name */
export const setting = (name) => query.get(name) ?? DEFAULTS[name];

/** @param {Setting} name @param {string} value */
export function choose(name, value) {
  if (value === DEFAULTS[name]) query.delete(name);
  else query.set(name, value);
  const address = new URL(location.href);
  address.search = query.toString();
  history.replaceState(null, '', address);
}

/**
 * Makes the test of a filter. Each of its words is either a state that a thing must be in, or part of one of its names.
 * @param {'listeners' | 'servers'} name
 * @returns {(names: (string | null)[], states: Record<string, boolean>) => boolean}
 */
export function filter(name) {
  const words = setting(name).toLowerCase().split(/\s+/);
  return (names, states) => {
    // A state is in the text too, for a word that is still being typed.
    const text = [...names, ...Object.keys(states).filter((state) => states[state])].join(' ').toLowerCase();
    return words.every((word) => (Object.hasOwn(states, word) ? states[word] : text.includes(word)));
  };
}

/**
 * The page that is shown of each long list.
 * @type {Map<string, number>}
 */
export const pages = new Map();

/**
 * The listeners that were opened or closed by hand.
 * @type {Map<string, boolean>}
 */
export const expanded = new Map();

/** The losses that were marked as seen. A browser may refuse storage, and then that lasts until the page is left. */
export let dismissed = '';
try {
  dismissed = localStorage.getItem(DISMISSED) ?? '';
} catch {}

/** @param {string} losses */
export function dismiss(losses) {
  dismissed = losses;
  try {
    localStorage.setItem(DISMISSED, losses);
  } catch {}
}
