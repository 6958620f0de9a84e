// Figures as text. One that is not known is a dash.

const UNKNOWN = '–';
const threeDigits = new Intl.NumberFormat('en', {maximumSignificantDigits: 3});
const twoDigits = new Intl.NumberFormat('en', {maximumSignificantDigits: 2});
const whole = new Intl.NumberFormat('en', {maximumFractionDigits: 0});
const compact = new Intl.NumberFormat('en', {notation: 'compact', maximumSignificantDigits: 3});
const tenths = new Intl.NumberFormat('en', {maximumFractionDigits: 1});

/** @param {number | null} value */
export function count(value) {
  if (value === null) return UNKNOWN;
  if (value > 0 && value < 0.1) return '<0.1';
  return (value < 10 ? tenths : value < 100_000 ? whole : compact).format(value);
}

/** @param {number | null} value */
export function bytes(value) {
  if (value === null) return UNKNOWN;
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB'];
  let unit = 0;
  for (; value >= 1000 && unit < units.length - 1; ++unit) value /= 1024;
  return `${(unit === 0 ? whole : threeDigits).format(value)} ${units[unit]}`;
}

/** @param {number | null} value @param {(value: number) => string} format */
export const rate = (value, format = count) => (value === null ? UNKNOWN : `${format(value)}/s`);

/**
 * Only none is 0%, and only all is 100%.
 * @param {number | null} share
 */
export function percent(share) {
  if (share === null) return UNKNOWN;
  if (share > 0 && share < 0.01) return '<1%';
  return share > 0.99 && share < 0.9999 ? '>99%' : `${Math.round(100 * share)}%`;
}

/** @param {number | null} seconds */
export function latency(seconds) {
  if (seconds === null) return UNKNOWN;
  return seconds < 1 ? `${twoDigits.format(1000 * seconds)} ms` : `${twoDigits.format(seconds)} s`;
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 100) return `${Math.max(0, Math.round(seconds))} s`;
  if (seconds < 100 * 60) return `${Math.round(seconds / 60)} min`;
  return seconds < 48 * 3600 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86400)} days`;
}

/** @param {string} timestamp @param {number} now in Unix seconds */
export const ago = (timestamp, now) => `${duration(now - Date.parse(timestamp) / 1000)} ago`;

/** @param {number} number @param {string} one @param {string} many */
export const plural = (number, one, many = `${one}s`) => `${whole.format(number)} ${number === 1 ? one : many}`;

/**
 * The first few.
 * @param {string[]} names
 */
export function list(names, most = 3) {
  const shown = names.slice(0, most).join(', ');
  return names.length > most ? `${shown} and ${whole.format(names.length - most)} more` : shown;
}
