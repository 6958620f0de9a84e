// The charts of the last minutes.

import {div, html, span, svg} from './dom.js';
import * as format from './format.js';
import {isLosing, sum} from './model.js';
import {icon} from './widgets.js';

const SHORTEST_SECONDS = 30;
const WIDTH = 300;
const HEIGHT = 100;
const HEADROOM = 1.15;

/** @param {Point[]} points */
const peakOf = (points) => Math.max(0, ...points.map(({value}) => value ?? 0));

/** @param {Point[]} points */
const secondsOf = (points) => Math.max(SHORTEST_SECONDS, points[points.length - 1].time - points[0].time);

/**
 * A line from zero to its peak, which ends now and is broken where nothing is known.
 * @param {Point[]} points
 */
export function sparkline(points) {
  const now = points[points.length - 1].time;
  const seconds = secondsOf(points);
  const top = HEADROOM * peakOf(points) || 1;
  /** @type {number[][][]} */
  const runs = [[]];
  for (const {time, value} of points) {
    if (value === null) runs.push([]);
    else runs[runs.length - 1].push([WIDTH * (1 - (now - time) / seconds), HEIGHT * (1 - value / top)].map(Math.round));
  }
  const drawn = runs.filter((run) => run.length > 0);
  const area = drawn.map((run) => `M${run[0][0]},${HEIGHT} ${run.join(' ')} V${HEIGHT}`);
  return svg(
    'svg',
    {class: 'sparkline', viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: 'none', 'aria-hidden': 'true'},
    svg('path', {class: 'area', d: area.join('')}),
    svg('path', {class: 'line', d: drawn.map((run) => `M${run[0]} ${run.join(' ')}`).join('')}),
  );
}

/**
 * @param {string} title @param {Point[]} points @param {(value: number | null) => string} text
 * @param {{level?: Level | false, figure?: string}} [options] `figure` stands in place of the latest value
 */
function chart(title, points, text, options = {}) {
  const {level, figure} = options;
  return div(
    `card chart ${level || ''}`,
    html('h3', {}, title),
    div('value', level && icon(level, level), figure ?? text(points[points.length - 1].value)),
    sparkline(points),
    div('axis', span('', `last ${format.duration(secondsOf(points))}`), span('', `peak ${text(peakOf(points))}`)),
  );
}

/** @param {Model} model */
export function charts({totals, upstreams, isSaturated}) {
  const all = [...upstreams.values()];
  const lost = sum(all, (each) => each.lost.total);
  const isWaiting = all.some(({hasWaiting, status}) => hasWaiting || status.queued > 0);
  return [
    chart('Messages in', totals.messages, format.rate),
    chart('Traffic, both ways', totals.bytes, (value) => format.rate(value, format.bytes)),
    chart('Open connections', totals.connections, format.count),
    chart('Waiting or queued', totals.waiting, format.count, {level: isWaiting && 'warning'}),
    chart('Lost since the start', totals.lost, format.rate, {
      level: all.some(isLosing) ? 'critical' : lost > 0 && 'warning',
      figure: format.count(lost),
    }),
    chart('Busiest worker', totals.load, format.percent, {level: isSaturated && 'warning'}),
  ];
}
