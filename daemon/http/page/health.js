// The top of the page: whether all is well, and what is not.

import {byId, div, html, span, update} from './dom.js';
import {findings} from './findings.js';
import * as format from './format.js';
import {dismissed} from './view.js';
import {button, icon, tag} from './widgets.js';

/** @param {Level} level @param {string} verdict @param {string} detail */
function showVerdict(level, verdict, detail) {
  byId('health').className = `card ${level}`;
  update(byId('verdict-icon'), icon(level));
  update(byId('verdict'), verdict);
  update(byId('verdict-detail'), detail);
  // The header stays in view when the page is scrolled.
  update(byId('alarm'), level !== 'ok' && tag(level, verdict));
  document.title = `${verdict} · culvert on ${location.host}`;
}

/** @param {Finding} finding */
function findingItem({key, level, title, detail, action}) {
  const parts = detail.split(/`(culvert [^`]*)`/).map((part, index) => (index % 2 ? html('code', {}, part) : part));
  return html(
    'li',
    {'data-key': key},
    icon(level, level),
    div('', html('strong', {}, title), ' ', span('muted', ...parts)),
    action && button(action.name, action.value, {'aria-label': `${action.label}: ${title}`}, action.label),
  );
}

/** @param {Model} model */
function serviceLine({status, now}) {
  const parts = [status.version, `up ${format.duration(status.uptime)}`];
  if (status.last_reload && !status.last_reload_failed) parts.push(`reloaded ${format.ago(status.last_reload, now)}`);
  if (status.upgrades > 0) parts.push(format.plural(status.upgrades, 'upgrade'));
  return parts.join(' · ');
}

/** @param {Model} model */
export function showHealth(model) {
  const all = findings(model, dismissed);
  const problems = all.filter(({level}) => level !== 'note');
  const up = model.servers.filter(({status}) => status.state === 'up').length;
  const servers = ` · ${format.count(up)} of ${format.plural(model.servers.length, 'server')} up`;
  showVerdict(
    problems[0]?.level ?? 'ok',
    problems.length > 0 ? format.plural(problems.length, 'problem') : 'All is well',
    format.plural(model.listeners.length, 'listener') + (model.servers.length > 0 ? servers : ''),
  );
  update(byId('findings'), ...all.map(findingItem));
  update(byId('service'), serviceLine(model));
}

/** @param {Date | undefined} time */
const figuresFrom = (time) => (time ? `The figures below are from ${time.toLocaleTimeString()}.` : '');

/** @param {Date | undefined} lastContact */
export function showNoContact(lastContact) {
  showVerdict('critical', 'Connection to culvert lost', `Trying again. ${figuresFrom(lastContact)}`);
}

/** @param {Date | undefined} lastContact */
export function showPaused(lastContact) {
  showVerdict('note', 'Paused', figuresFrom(lastContact));
}
