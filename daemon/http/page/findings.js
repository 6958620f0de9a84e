// Decides what is wrong. There is one finding of each kind, however many servers or listeners it concerns.

import * as format from './format.js';
import {CHART_SECONDS} from './history.js';
import {hasNoServer, isLosing, sum} from './model.js';

const CERTIFICATE_WARNING_SECONDS = 14 * 86400;
const FULL_BUFFERS = 0.8;
/** @type {Level[]} */
const WORST_FIRST = ['critical', 'warning', 'note'];

/** @typedef {Finding | false} Maybe */

/** @param {{name: string}[]} things */
const names = (things) => format.list(things.map(({name}) => name));

/** @param {Server[]} servers */
const serverNames = (servers) => format.list(servers.map(({upstream, status}) => `${status.name} of ${upstream}`));

/** @param {string} filter */
const showServers = (filter) => ({label: 'Show', name: 'show-servers', value: filter});

/** @param {string} filter */
const showListeners = (filter) => ({label: 'Show', name: 'show-listeners', value: filter});

/** @param {Model} model @param {string} dismissed @returns {Maybe} */
function losses({upstreams, status}, dismissed) {
  const affected = [...upstreams.values()].filter(({lost}) => lost.total > 0);
  if (affected.length === 0) return false;
  affected.sort((a, b) => Number(isLosing(b)) - Number(isLosing(a)) || b.lost.total - a.lost.total);
  const total = sum(affected, ({lost}) => lost.total);
  const since = affected.reduce((least, {sinceLoss}) => Math.min(least, sinceLoss), Infinity);
  const mark = `${status.start_time} ${total}`;
  const where = affected.map(
    (each) =>
      `${format.count(each.lost.total)} for ${each.name} (${Object.keys(each.status.lost_by_reason).join(', ')})`,
  );
  return {
    key: 'lost',
    level: mark === dismissed ? 'note' : affected.some(isLosing) ? 'critical' : 'warning',
    title: `${format.plural(total, 'message')} lost`,
    detail: `${format.list(where)}. The latest was ${format.duration(since)} ago.`,
    action: mark === dismissed ? undefined : {label: 'Mark as seen', name: 'dismiss-losses', value: mark},
  };
}

/** @param {Model} model @returns {Maybe[]} */
function ofUpstreams(model) {
  const upstreams = [...model.upstreams.values()];
  const empty = upstreams.filter(hasNoServer);
  const unresolved = upstreams.filter(({status}) => status.dns_failing);
  const queuing = upstreams.filter(({status}) => status.queued > 0);
  const waiting = upstreams.filter(({hasWaiting}) => hasWaiting);
  const full = upstreams.filter(({status}) => status.waiting_clients > 0);
  return [
    empty.length > 0 && {
      key: 'no server',
      level: 'critical',
      title: `${format.plural(empty.length, 'upstream has', 'upstreams have')} no server`,
      detail: `Nothing can be sent to ${names(empty)}.`,
    },
    queuing.length > 0 && {
      key: 'queued',
      level: 'warning',
      title: `${format.plural(
        sum(queuing, ({status}) => status.queued),
        'message',
      )} queued on disk`,
      detail: `For ${names(queuing)}. They are sent when a server takes them.`,
    },
    waiting.length > 0 && {
      key: 'waiting',
      level: 'warning',
      title: `${format.plural(
        sum(waiting, ({status}) => status.waiting),
        'message',
      )} waiting for a server`,
      detail: `The servers of ${names(waiting)} are down or full.`,
    },
    full.length > 0 && {
      key: 'waiting clients',
      level: 'warning',
      title: `${format.plural(
        sum(full, ({status}) => status.waiting_clients),
        'client',
      )} waiting for a server`,
      detail: `The servers of ${names(full)} are down or at max_connections.`,
    },
    unresolved.length > 0 && {
      key: 'dns',
      level: 'warning',
      title: 'DNS lookups fail',
      detail: `For ${names(unresolved)}. \`culvert status\` gives the cause.`,
    },
  ];
}

/** @param {Model} model @returns {Maybe[]} */
function ofServers({servers}) {
  const down = servers.filter(({status}) => status.state === 'down');
  const draining = servers.filter(({status}) => status.state === 'draining');
  const slow = servers.filter(({isSlow}) => isSlow);
  const behind = servers.filter(({isBehind}) => isBehind);
  return [
    down.length > 0 && {
      key: 'down',
      level: 'warning',
      title: `${format.plural(down.length, 'server')} down`,
      detail: `${serverNames(down)}. \`culvert status\` gives the cause.`,
      action: showServers('down'),
    },
    behind.length > 0 && {
      key: 'behind',
      level: 'warning',
      title: `${format.plural(behind.length, 'server')} not keeping up`,
      detail: `${serverNames(behind)}: a backlog of ${format.bytes(sum(behind, ({status}) => status.backlog_bytes))}.`,
      action: showServers('behind'),
    },
    slow.length > 0 && {
      key: 'slow',
      level: 'note',
      title: format.plural(slow.length, 'slow server'),
      detail: `Replies from ${serverNames(slow)} take much longer than those from the other servers.`,
      action: showServers('slow'),
    },
    draining.length > 0 && {
      key: 'draining',
      level: 'note',
      title: `${format.plural(draining.length, 'server')} draining`,
      detail: `${serverNames(draining)}.`,
      action: showServers('draining'),
    },
  ];
}

/** @param {Model} model @returns {Maybe[]} */
function ofListeners({listeners, status}) {
  const failing = listeners.filter(({failures}) => failures.length > 0);
  const garbled = listeners.filter(({hasBadFrames}) => hasBadFrames);
  const stale = listeners.filter((listener) => listener.status.stale_connections > 0);
  return [
    failing.length > 0 && {
      key: 'failing',
      level: 'warning',
      title: 'Connections failed in the last minute',
      detail:
        `On ${format.list(failing.map(({name, failures}) => `${name} (${failures.join(', ')})`))}. ` +
        '`culvert connections --closed` has the details.',
      action: showListeners('failing'),
    },
    garbled.length > 0 && {
      key: 'bad frames',
      level: 'warning',
      title: 'Bad frames in the last minute',
      detail: `On ${names(garbled)}.`,
      action: showListeners('failing'),
    },
    status.stale_connections > 0 && {
      key: 'stale',
      level: 'warning',
      title: format.plural(status.stale_connections, 'stale connection'),
      detail:
        `The rules from before a reload still apply on ${names(stale) || 'a listener that was removed'}. ` +
        'See `culvert connections --stale`.',
      action: stale.length > 0 ? showListeners('stale') : undefined,
    },
  ];
}

/** @param {Model} model @returns {Maybe[]} */
function ofService({status, now, isStuck, isSaturated, failedUpgrades, lostLogLines}) {
  const expiring = Object.entries(status.certificates)
    .map(([name, {expires}]) => ({name, left: Date.parse(expires) / 1000 - now}))
    .filter(({left}) => left < CERTIFICATE_WARNING_SECONDS)
    .sort((a, b) => a.left - b.left);
  const hasExpired = expiring[0]?.left <= 0;
  const relayed = sum(status.old_engines, ({connections}) => connections);
  return [
    isStuck && {key: 'stuck', level: 'critical', title: 'A thread does not answer', detail: 'Its figures are old.'},
    !status.ready && {
      key: 'stopping',
      level: 'warning',
      title: 'culvert is stopping',
      detail: 'It is no longer ready.',
    },
    status.last_reload_failed && {
      key: 'reload',
      level: 'warning',
      title: `Reload refused ${format.ago(status.last_reload ?? '', now)}`,
      detail: 'The earlier configuration still runs. `culvert status` gives the cause.',
    },
    failedUpgrades.sinceRise < CHART_SECONDS && {
      key: 'upgrade',
      level: 'warning',
      title: `An upgrade failed ${format.duration(failedUpgrades.sinceRise)} ago`,
      detail: 'The log gives the cause.',
    },
    expiring.length > 0 && {
      key: 'certificate',
      level: hasExpired ? 'critical' : 'warning',
      title: hasExpired ? 'A certificate has expired' : `A certificate expires in ${format.duration(expiring[0].left)}`,
      detail: `${names(expiring)}.`,
    },
    status.buffered_bytes > FULL_BUFFERS * status.memory_limit && {
      key: 'memory',
      level: 'warning',
      title: 'Buffers are near memory_limit',
      detail: `They hold ${format.bytes(status.buffered_bytes)} of ${format.bytes(status.memory_limit)}.`,
    },
    isSaturated && {
      key: 'load',
      level: 'warning',
      title: 'A worker is nearly saturated',
      detail: 'Its CPU is over 80% busy.',
    },
    lostLogLines.sinceRise < CHART_SECONDS && {
      key: 'log',
      level: 'warning',
      title: `${format.plural(lostLogLines.total, 'log line')} lost`,
      detail: 'The reader of the log is too slow.',
    },
    status.old_engines.length > 0 && {
      key: 'old engines',
      level: 'note',
      title: `${format.plural(status.old_engines.length, 'old process holds', 'old processes hold')} TLS sessions`,
      detail: `That is normal after an upgrade, and ends with the last of ${format.plural(relayed, 'connection')}.`,
    },
  ];
}

/**
 * The worst first.
 * @param {Model} model @param {string} dismissed the losses that the viewer has marked as seen
 */
export function findings(model, dismissed) {
  const all = [
    losses(model, dismissed),
    ...ofUpstreams(model),
    ...ofServers(model),
    ...ofService(model),
    ...ofListeners(model),
  ];
  return WORST_FIRST.flatMap((level) => all.flatMap((finding) => (finding && finding.level === level ? finding : [])));
}
