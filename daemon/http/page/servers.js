// The table of servers.

import {sparkline} from './charts.js';
import {html, span} from './dom.js';
import * as format from './format.js';
import {byName, carriesOnlyBytes} from './model.js';
import {filter, setting} from './view.js';
import {STATE_LEVELS, button, icon, paged, tag} from './widgets.js';

const SERVERS_A_PAGE = 50;

/**
 * @typedef {object} Column
 * @property {string} name its class, and its name in the address
 * @property {string} title
 * @property {(server: Server) => string | number | null} value text sorts up at first, and a number down
 * @property {(server: Server, now: number) => import('./dom.js').Child[]} cell
 */

/**
 * @param {string} name @param {string} title @param {(server: Server) => number | null} value
 * @param {(value: number | null) => string} text @returns {Column}
 */
const figure = (name, title, value, text) => ({name, title, value, cell: (server) => [text(value(server))]});

/** @type {Column[]} */
const COLUMNS = [
  {
    name: 'server',
    title: 'Server',
    value: ({status}) => status.name,
    cell: ({status}) => [
      html('b', {}, status.name),
      ' ',
      span('address muted', [status.host, status.address].filter((text) => text && text !== status.name).join(' ')),
    ],
  },
  {name: 'upstream', title: 'Upstream', value: ({upstream}) => upstream, cell: ({upstream}) => [upstream]},
  {
    name: 'state',
    title: 'State',
    value: ({status, isBehind, isSlow}) => ({down: 4, draining: 1, up: isBehind ? 3 : isSlow ? 2 : 0})[status.state],
    cell: ({status, isBehind, isSlow}) => [
      span(`level ${STATE_LEVELS[status.state]}`, icon(STATE_LEVELS[status.state]), status.state),
      isBehind && tag('warning', 'behind'),
      isSlow && tag('note', 'slow'),
      status.active && tag('note', 'active'),
      status.backup && tag('note', 'backup'),
    ],
  },
  figure('connections', 'Connections', ({status}) => status.connections, format.count),
  figure('messages', 'Messages', (server) => (carriesOnlyBytes(server) ? null : server.messages.rate), format.rate),
  {
    name: 'bytes',
    title: 'Bytes',
    value: ({bytes}) => bytes.rate,
    cell: ({bytes, trend}) => [format.rate(bytes.rate, format.bytes), sparkline(trend)],
  },
  figure('backlog', 'Backlog', ({status}) => status.backlog_bytes, format.bytes),
  figure('p50', 'Reply p50', ({status}) => status.reply_seconds.p50, format.latency),
  figure('p99', 'Reply p99', ({status}) => status.reply_seconds.p99, format.latency),
  {
    name: 'error',
    title: 'Last error',
    value: ({status}) => (status.last_error_at ? Date.parse(status.last_error_at) : null),
    cell: ({status}, now) => [status.last_error_at ? format.ago(status.last_error_at, now) : '–'],
  },
];

/** The setting is a column's name, with a minus before it for the reverse of its first order. */
function chosenOrder() {
  const isReversed = setting('sort').startsWith('-');
  const column = COLUMNS.find(({name}) => name === setting('sort').slice(Number(isReversed))) ?? COLUMNS[0];
  return {column, isReversed};
}

/**
 * What is not known comes last either way.
 * @param {Server[]} servers @param {Column} column @param {boolean} isReversed
 */
function sorted(servers, column, isReversed) {
  /** @type {(a: Server, b: Server) => number} */
  const compare = (a, b) => {
    const [first, second] = [column.value(a), column.value(b)];
    if (first === null || second === null) return Number(first === null) - Number(second === null);
    const order = typeof first === 'string' ? byName(first, String(second)) : Number(second) - first;
    return isReversed ? -order : order;
  };
  return servers.sort(
    (a, b) => compare(a, b) || byName(a.upstream, b.upstream) || byName(a.status.name, b.status.name),
  );
}

/** @param {Model} model */
export function serverTable({servers, now}) {
  const matches = filter('servers');
  const matching = servers.filter(({upstream, status: {name, host, address, state}, isBehind, isSlow}) =>
    matches([upstream, name, host, address], {
      up: state === 'up',
      down: state === 'down',
      draining: state === 'draining',
      behind: isBehind,
      slow: isSlow,
    }),
  );
  if (matching.length === 0) {
    return [html('p', {class: 'card empty'}, servers.length > 0 ? 'No server matches.' : 'There are no servers.')];
  }
  const {column: chosen, isReversed} = chosenOrder();
  const {shown, pager} = paged('servers', sorted(matching, chosen, isReversed), SERVERS_A_PAGE, 'server');
  const ascends = (typeof chosen.value(shown[0]) === 'string') !== isReversed;
  const heads = COLUMNS.map((column) =>
    html(
      'th',
      {scope: 'col', class: column.name, 'aria-sort': column === chosen && (ascends ? 'ascending' : 'descending')},
      button('sort-servers', column === chosen && !isReversed ? `-${column.name}` : column.name, {}, column.title),
    ),
  );
  const rows = shown.map((server) =>
    html(
      'tr',
      {'data-key': server.key},
      ...COLUMNS.map(({name, cell}) => html('td', {class: name}, ...cell(server, now))),
    ),
  );
  const table = html(
    'table',
    {'aria-labelledby': 'servers-title'},
    html('thead', {}, html('tr', {}, ...heads)),
    html('tbody', {}, ...rows),
  );
  return [html('div', {class: 'card scroller'}, table), pager];
}
