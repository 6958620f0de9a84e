// Draws a route as a flow: down from the clients through the steps, and sideways wherever messages leave. A line is as
// thick as its share of the traffic.

import {div, html, span} from './dom.js';
import * as format from './format.js';
import {carriesOnlyBytes, hasNoServer, isLosing, sum} from './model.js';
import {STATE_LEVELS, button, icon, paged, tag} from './widgets.js';

const STEPS_A_PAGE = 20;
const MOST_SERVERS = 5;

/**
 * What becomes of the messages that end at a step with no upstream.
 * @type {Record<string, string | undefined>}
 */
const OUTCOMES = {
  close: 'Client closed',
  drop: 'Dropped',
  echo: 'Echoed',
  keep: 'Others dropped',
  reject: 'Rejected',
  reply: 'Answered',
  script: 'Answered or dropped',
};

/** @typedef {import('./dom.js').Child} Child */
/** @typedef {{total: number, rate: number | null}} Amount */
/**
 * @typedef {object} Scale what a flow is measured in
 * @property {Amount} whole
 * @property {(value: number | null) => string} rate
 * @property {(value: number) => string} total
 * @property {boolean} [isOfMessages] which alone are counted for each step
 */

/**
 * Of the current traffic, or of all so far while there is none.
 * @param {Amount} part @param {Amount} whole
 */
const shareOf = (part, whole) =>
  Math.min(1, whole.rate ? (part.rate ?? 0) / whole.rate : part.total / (whole.total || 1));

/** @param {Amount} from @param {Amount} part @returns {Amount} */
function minus(from, part) {
  const rate = from.rate === null ? null : from.rate - (part.rate ?? 0);
  // Rates that cancel leave a rounding error.
  return {total: Math.max(0, from.total - part.total), rate: rate !== null && rate < 1e-6 ? 0 : rate};
}

/** @param {string} className @param {number} share @param {Child[]} children */
const line = (className, share, ...children) =>
  html('div', {class: `${className} ${share > 0 ? '' : 'idle'}`, style: `--share: ${share.toFixed(2)}`}, ...children);

/** @param {Amount} amount @param {Scale} scale */
function branch(amount, scale) {
  const share = shareOf(amount, scale.whole);
  const percent = scale.isOfMessages && scale.whole.total > 0 ? ` · ${format.percent(share)}` : '';
  return line(
    'branch',
    share,
    span('rate', html('b', {}, scale.rate(amount.rate)), !!scale.whole.rate && percent),
    span('total', `${scale.total(amount.total)} in all`, !scale.whole.rate && percent),
  );
}

/** @param {Server} server @param {number} share */
function serverLeaf(server, share) {
  const {name, state, reply_seconds} = server.status;
  const rate = carriesOnlyBytes(server)
    ? format.rate(server.bytes.rate, format.bytes)
    : format.rate(server.messages.rate);
  return html(
    'li',
    {},
    line('twig', share),
    state === 'up' ? icon('ok', 'up') : tag(STATE_LEVELS[state], state),
    html('span', {class: 'name', title: name}, name),
    server.isBehind ? tag('warning', 'behind') : server.isSlow && tag('note', 'slow'),
    html('b', {}, rate),
    span('reply muted', reply_seconds.p50 !== null && format.latency(reply_seconds.p50)),
  );
}

/**
 * Decides which servers of a large upstream are drawn. Rates would make them swap places all the time.
 * @param {Server} server
 */
const interest = ({status, isBehind, isSlow, bytes}) =>
  status.state !== 'up' || isBehind || isSlow ? 2 : Number(status.active || bytes.total > 0);

/** @param {Upstream} upstream @param {number} share that of the branch that leads to it */
function serverLeaves({name, servers}, share) {
  const whole = {total: sum(servers, ({bytes}) => bytes.total), rate: sum(servers, ({bytes}) => bytes.rate ?? 0)};
  const shown =
    servers.length <= MOST_SERVERS
      ? servers
      : [...servers].sort((a, b) => interest(b) - interest(a)).slice(0, MOST_SERVERS - 1);
  const rest = servers.length - shown.length;
  return html(
    'ul',
    {class: 'leaves'},
    ...shown.map((server) => serverLeaf(server, share * shareOf(server.bytes, whole))),
    rest > 0 &&
      html(
        'li',
        {'data-key': 'more'},
        line('twig', 0),
        button('show-servers', name, {class: 'link'}, `and ${format.count(rest)} more`),
      ),
  );
}

/** @param {Upstream} upstream @param {string | undefined} mode */
function upstreamNode(upstream, mode) {
  const {name, status, lost} = upstream;
  return div(
    `node upstream ${hasNoServer(upstream) ? 'critical' : ''}`,
    html('b', {}, name),
    span('muted', mode),
    hasNoServer(upstream) && tag('critical', 'no server'),
    lost.total > 0 && tag(isLosing(upstream) ? 'critical' : 'warning', `${format.count(lost.total)} lost`),
    status.queued > 0 && tag('warning', `${format.count(status.queued)} queued`),
    upstream.hasWaiting && tag('warning', `${format.count(status.waiting)} waiting`),
    status.waiting_clients > 0 && tag('warning', `${format.plural(status.waiting_clients, 'client')} waiting`),
  );
}

/** @param {string | undefined} when */
const condition = (when) => when && span('when', span('muted', 'when '), html('code', {}, when));

/** @param {Amount} amount @param {Scale} scale @param {boolean} isLabelled */
const trunk = (amount, scale, isLabelled) =>
  line('trunk', shareOf(amount, scale.whole), isLabelled && span('rate', html('b', {}, scale.rate(amount.rate))));

/**
 * What may show that a condition is wrong.
 * @param {Step} step @param {Amount} reaching @param {Amount} passing @param {Amount} whole
 */
function remark(step, reaching, passing, whole) {
  if (whole.total === 0 || step.kind === 'decode') return null;
  if (step.took.total === 0 && reaching.total === 0) return tag('warning', 'never reached');
  if (step.took.total === 0 && (step.when || step.kind === 'drop')) return tag('warning', 'never matched');
  return step.when && step.ends.total > 0 && passing.total === 0 && !passing.rate ? tag('note', 'takes all') : null;
}

/**
 * @typedef {object} Row
 * @property {Step} step
 * @property {Amount} reaching
 * @property {Amount | null} leaving by the side, if that is known
 * @property {Amount} passing
 * @property {Step} [earlier] the step that already shows the servers of its upstream
 */

/** @param {Row} row @param {Scale} scale @param {Model} model @param {boolean} isLast */
function stepItem({step, reaching, leaving, passing, earlier}, scale, model, isLast) {
  const isCounted = !!scale.isOfMessages;
  const upstream = step.upstream === undefined ? undefined : model.upstreams.get(step.upstream);
  const outcome = OUTCOMES[step.kind];
  const target = upstream ? upstreamNode(upstream, step.mode) : outcome && div('node outcome', outcome);
  return html(
    'li',
    {'data-key': step.position},
    div(
      'node step',
      span('position', String(step.position)),
      html('b', {}, step.kind),
      step.detail && span('', step.detail),
      condition(step.when),
      isCounted && remark(step, reaching, passing, scale.whole),
    ),
    target && (leaving ? branch(leaving, scale) : line('branch', 0)),
    target,
    upstream &&
      (earlier
        ? span('repeat muted', `servers as at step ${earlier.position}`)
        : serverLeaves(upstream, leaving ? shareOf(leaving, scale.whole) : 0)),
    isCounted &&
      !target &&
      step.when &&
      span(
        'aside muted',
        'applies to ',
        html('b', {}, scale.rate(step.took.rate)),
        `, ${scale.total(step.took.total)} in all`,
      ),
    !isLast && trunk(passing, scale, isCounted && step.ends.total > 0),
  );
}

/**
 * @param {string} key @param {Child[]} source the first node's content @param {Step[]} steps
 * @param {Scale} uncounted the measure of a flow with no `decode`, and so no messages
 * @param {Model} model @param {string} [sink] a last node
 */
function flow(key, source, steps, uncounted, model, sink) {
  const decode = steps.find(({kind}) => kind === 'decode');
  const scale = decode ? {whole: decode.took, rate: format.rate, total: format.count, isOfMessages: true} : uncounted;
  let passing = scale.whole;
  const rows = steps.map((step) => {
    const reaching = passing;
    if (!decode) return {step, reaching, passing, leaving: step.when ? null : reaching};
    passing = minus(reaching, step.ends);
    return {step, reaching, passing, leaving: step.upstream === undefined ? step.ends : step.took};
  });
  const {shown, pager} = paged(key, rows, STEPS_A_PAGE, 'step');
  const items = shown.map((row) => {
    const earlier = shown.find(({step}) => step.upstream === row.step.upstream)?.step;
    return stepItem(
      {...row, earlier: earlier === row.step ? undefined : earlier},
      scale,
      model,
      !sink && row === rows.at(-1),
    );
  });
  return html(
    'div',
    {class: 'flow', 'data-key': key},
    html(
      'ol',
      {},
      html('li', {}, div('node end', ...source), trunk(scale.whole, scale, true)),
      ...items,
      sink && html('li', {}, div('node end', html('b', {}, sink))),
    ),
    pager,
  );
}

/** @param {Listener} listener @param {Route} route @param {Model} model */
export function routeFlows(listener, route, model) {
  const key = JSON.stringify([listener.name, route.name]);
  const isOnly = listener.routes.length === 1;
  // Bytes are counted for a listener, and not for each of its routes.
  /** @type {(bytes: Count) => Scale} */
  const uncounted = (bytes) =>
    isOnly
      ? {whole: bytes, rate: (value) => format.rate(value, format.bytes), total: format.bytes}
      : {whole: route.connections, rate: (value) => `${format.count(value)} conn/s`, total: format.count};
  const clients = [
    html('b', {}, route.name !== 'default' ? `Clients of route ${route.name}` : isOnly ? 'Clients' : 'Other clients'),
    span(
      'muted',
      isOnly ? `${format.count(listener.status.connections)} open` : `${format.count(route.connections.total)} in all`,
    ),
    condition(route.when),
    route.when && route.connections.total === 0 && listener.status.accepted > 0 && tag('warning', 'never matched'),
  ];
  return [
    flow(key, clients, route.steps, uncounted(listener.requestBytes), model),
    route.replySteps.length > 0 &&
      flow(
        `${key} replies`,
        [html('b', {}, 'Replies')],
        route.replySteps,
        uncounted(listener.replyBytes),
        model,
        'Clients',
      ),
  ];
}
