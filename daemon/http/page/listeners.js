// The list of listeners, each of which opens to show its flows.

import {sparkline} from './charts.js';
import {html, span} from './dom.js';
import {routeFlows} from './flow.js';
import * as format from './format.js';
import {byName, hasNoServer, totalRate} from './model.js';
import {expanded, filter, setting} from './view.js';
import {button, paged, tag} from './widgets.js';

const LISTENERS_A_PAGE = 20;
const ROUTES_A_PAGE = 10;
const MOST_OPEN_UNASKED = 8;

/** @param {Listener} listener */
const byteRate = ({requestBytes, replyBytes}) => totalRate([requestBytes, replyBytes]);

/** @type {Map<string, (listener: Listener) => number | null | undefined>} */
const MEASURES = new Map([
  ['messages', ({messages}) => messages?.rate],
  ['bytes', byteRate],
  ['connections', ({status}) => status.connections],
]);

/** @param {Listener} listener */
const upstreamsOf = ({routes}) => routes.flatMap(({steps}) => steps.flatMap(({upstream}) => upstream ?? []));

/** @param {Listener} listener */
const statesOf = ({failures, hasBadFrames, status}) => ({
  failing: failures.length > 0 || hasBadFrames,
  stale: status.stale_connections > 0,
});

/** @param {Listener} listener @param {Model} model @param {boolean} isOpen */
function listenerCard(listener, model, isOpen) {
  const {name, status, messages, failures} = listener;
  const isCutOff = upstreamsOf(listener)
    .flatMap((each) => model.upstreams.get(each) ?? [])
    .some(hasNoServer);
  const summary = button(
    'toggle-listener',
    name,
    {'aria-expanded': String(isOpen)},
    span(
      'title',
      html('b', {}, name),
      span('muted', status.listen),
      isCutOff && tag('critical', 'no server'),
      failures.length > 0 && tag('warning', format.list(failures)),
      status.stale_connections > 0 && tag('warning', `${format.count(status.stale_connections)} stale`),
      status.bad_frames > 0 &&
        tag(listener.hasBadFrames ? 'warning' : 'note', format.plural(status.bad_frames, 'bad frame')),
    ),
    span(
      'rates',
      span('', html('b', {}, format.count(status.connections)), ' open'),
      span('', messages && html('b', {}, format.count(messages.rate)), messages && ' msg/s'),
      span('', html('b', {}, format.rate(byteRate(listener), format.bytes))),
      sparkline(listener.trend),
    ),
  );
  const {shown, pager} = paged(JSON.stringify([name]), isOpen ? listener.routes : [], ROUTES_A_PAGE, 'route');
  return html(
    'article',
    {class: 'card listener', 'data-key': name},
    html('h3', {}, summary),
    ...shown.flatMap((route) => routeFlows(listener, route, model)),
    pager,
  );
}

/** @param {Model} model */
export function listenerList(model) {
  const matches = filter('listeners');
  const measure = MEASURES.get(setting('order')) ?? (() => 0);
  const listeners = model.listeners
    .filter((listener) =>
      matches([listener.name, listener.status.listen, ...upstreamsOf(listener)], statesOf(listener)),
    )
    .sort((a, b) => (measure(b) ?? 0) - (measure(a) ?? 0) || byName(a.name, b.name));
  if (listeners.length === 0) return [html('p', {class: 'card empty'}, 'No listener matches.')];
  const {shown, pager} = paged('listeners', listeners, LISTENERS_A_PAGE, 'listener');
  const isOpen = (/** @type {Listener} */ listener) =>
    expanded.get(listener.name) ?? (listeners.length <= MOST_OPEN_UNASKED || listener === shown[0]);
  return [...shown.map((listener) => listenerCard(listener, model, isOpen(listener))), pager];
}
