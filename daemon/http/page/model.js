// Adds rates and trends to a status document.

import {CHART_SECONDS} from './history.js';

/** @typedef {import('./history.js').History} History */

// How long an event counts as a current problem.
const RECENT_SECONDS = 60;
// Under load, something waits at any one moment. It is a problem only if that goes on.
const LASTING_SECONDS = 1.5;
const FULL_BACKLOG_BYTES = 64 * 1024;
// A server is slow if its replies take both this many times as long as is usual in its upstream, and this much longer.
const SLOW_FACTOR = 3;
const SLOW_MARGIN_SECONDS = 0.005;
const SATURATED_LOAD = 0.8;
const SATURATED_SECONDS = 10;

// Other reasons for closing are routine, or are what the operator asked for.
const FAILURES = [
  'bad_client_hello',
  'bad_frame',
  'bad_proxy_header',
  'client_limit',
  'connect_failed',
  'dead_peer',
  'frame_timeout',
  'handshake_timeout',
  'local_error',
  'memory_limit',
  'no_route',
  'no_server',
  'queue_timeout',
  'reply_timeout',
  'script_error',
  'server_down',
  'shared_link_failed',
  'slow_client',
  'tls_error',
];

export const byName = new Intl.Collator('en', {numeric: true}).compare;

/** @template T @param {T[]} items @param {(item: T) => number} measure */
export const sum = (items, measure) => items.reduce((total, item) => total + measure(item), 0);

/**
 * The sum of the rates that are known.
 * @param {Count[]} counts
 */
export const totalRate = (counts) =>
  counts.length > 0 && counts.every(({rate}) => rate === null) ? null : sum(counts, ({rate}) => rate ?? 0);

/**
 * Without `decode`, there are bytes but no messages.
 * @param {Server} server
 */
export const carriesOnlyBytes = ({messages, bytes}) => messages.total === 0 && bytes.total > 0;

/** @param {Upstream} upstream */
export const isLosing = ({sinceLoss}) => sinceLoss < CHART_SECONDS;

/** @param {Upstream} upstream */
export const hasNoServer = ({servers}) => !servers.some(({status}) => status.state === 'up');

/** @param {History} history @param {string} parent @param {StepStatus[]} steps @returns {Step[]} */
function makeSteps(history, parent, steps) {
  return steps.map((step) => ({
    ...step,
    took: history.count(`${parent} ${step.position} took`, step.messages),
    ends: history.count(`${parent} ${step.position} ended`, step.ended),
  }));
}

/**
 * The reasons for which connections have lately failed.
 * @param {History} history @param {string} key @param {ListenerStatus} status
 */
function recentFailures(history, key, {closed}) {
  // A reason appears with its first connection, so only the sum shows that this one is new.
  const all = history.count(
    `${key} failed`,
    sum(FAILURES, (reason) => closed[reason] ?? 0),
  );
  return FAILURES.filter((reason) => {
    if (!closed[reason]) return false;
    return history.count(`${key} ${reason}`, closed[reason], all.sinceRise === 0).sinceRise < RECENT_SECONDS;
  });
}

/** @param {History} history @param {string} name @param {ListenerStatus} status @returns {Listener} */
function makeListener(history, name, status) {
  const key = JSON.stringify(['listener', name]);
  const routes = status.routes.map((route) => ({
    name: route.route,
    when: route.when,
    connections: history.count(`${key} ${route.route} connections`, route.connections),
    steps: makeSteps(history, `${key} ${route.route} request`, route.steps),
    replySteps: makeSteps(history, `${key} ${route.route} reply`, route.reply_steps),
  }));
  const decoded = routes.flatMap(({steps}) => steps.filter(({kind}) => kind === 'decode'));
  const requestBytes = history.count(`${key} request bytes`, status.request_bytes);
  const replyBytes = history.count(`${key} reply bytes`, status.reply_bytes);
  return {
    name,
    status,
    routes,
    requestBytes,
    replyBytes,
    messages:
      decoded.length > 0
        ? history.count(
            `${key} messages`,
            sum(decoded, (step) => step.messages),
          )
        : null,
    hasBadFrames: history.count(`${key} bad frames`, status.bad_frames).sinceRise < RECENT_SECONDS,
    failures: recentFailures(history, key, status),
    trend: history.series(key, totalRate([requestBytes, replyBytes])),
  };
}

/** @param {ServerStatus[]} servers */
function slowReplySeconds(servers) {
  const times = servers.flatMap(({reply_seconds}) => reply_seconds.p50 ?? []).sort((a, b) => a - b);
  const usual = times[Math.floor((times.length - 1) / 2)] ?? Infinity;
  return Math.max(SLOW_FACTOR * usual, usual + SLOW_MARGIN_SECONDS);
}

/** @param {History} history @param {string} upstream @param {ServerStatus} status @param {number} slow in seconds */
function makeServer(history, upstream, status, slow) {
  const key = JSON.stringify(['server', upstream, status.name, status.address]);
  const bytes = history.count(`${key} bytes`, status.bytes);
  return {
    key,
    upstream,
    status,
    bytes,
    messages: history.count(`${key} messages`, status.messages),
    isBehind: history.lasts(key, status.backlog_bytes >= FULL_BACKLOG_BYTES, LASTING_SECONDS),
    isSlow: (status.reply_seconds.p50 ?? 0) > slow,
    trend: history.series(key, bytes.rate),
  };
}

/** @param {History} history @param {string} name @param {UpstreamStatus} status @param {number} now @returns {Upstream} */
function makeUpstream(history, name, status, now) {
  const key = JSON.stringify(['upstream', name]);
  const slow = slowReplySeconds(status.servers);
  return {
    name,
    status,
    lost: history.count(`${key} lost`, status.lost),
    sinceLoss: status.last_lost_at ? now - Date.parse(status.last_lost_at) / 1000 : Infinity,
    hasWaiting: history.lasts(key, status.waiting > 0, LASTING_SECONDS),
    servers: status.servers.map((server) => makeServer(history, name, server, slow)),
  };
}

/** @param {History} history @param {Status} status @returns {Model} */
export function makeModel(history, status) {
  history.begin(status, Date.now() / 1000);
  const now = status.start_time + status.uptime;
  const listeners = Object.entries(status.listeners).map(([name, each]) => makeListener(history, name, each));
  const upstreams = Object.entries(status.upstreams).map(([name, each]) => makeUpstream(history, name, each, now));
  const loads = status.workers.flatMap(({cpu_time}, index) => history.count(`worker ${index}`, cpu_time).rate ?? []);
  const load = loads.length > 0 ? Math.min(1, Math.max(...loads)) : null;
  return {
    status,
    now,
    listeners,
    upstreams: new Map(upstreams.map((upstream) => [upstream.name, upstream])),
    servers: upstreams.flatMap(({servers}) => servers),
    failedUpgrades: history.count('failed upgrades', status.failed_upgrades),
    lostLogLines: history.count('lost log lines', status.lost_log_lines),
    isSaturated: history.lasts('saturated', (load ?? 0) > SATURATED_LOAD, SATURATED_SECONDS),
    isStuck: history.lasts('stuck', !status.responsive, LASTING_SECONDS),
    totals: {
      messages: history.series('messages', totalRate(listeners.flatMap(({messages}) => messages ?? []))),
      bytes: history.series('bytes', totalRate(listeners.flatMap((each) => [each.requestBytes, each.replyBytes]))),
      connections: history.series(
        'connections',
        sum(listeners, (each) => each.status.connections),
      ),
      waiting: history.series(
        'waiting',
        sum(upstreams, (each) => each.status.waiting + each.status.queued),
      ),
      lost: history.series('lost', totalRate(upstreams.map(({lost}) => lost))),
      load: history.series('load', load),
    },
  };
}
