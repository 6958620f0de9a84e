// Fetches status.json over and over, redraws the page, and reacts to the viewer.

import {charts} from './charts.js';
import {byId, update} from './dom.js';
import {showHealth, showNoContact, showPaused} from './health.js';
import {History} from './history.js';
import {listenerList} from './listeners.js';
import {makeModel} from './model.js';
import {serverTable} from './servers.js';
import * as view from './view.js';

const INTERVAL_MS = 1000;
const LONGEST_INTERVAL_MS = 5000;
// A large document is fetched less often.
const BYTES_A_MILLISECOND = 400;
const TIMEOUT_MS = 5000;

const history = new History();
/** @type {Model | undefined} */
let model;
/** @type {Date | undefined} */
let lastContact;
let hasContact = true;
let isPaused = false;

function draw() {
  if (model) {
    update(byId('charts'), ...charts(model));
    update(byId('listener-list'), ...listenerList(model));
    update(byId('server-table'), ...serverTable(model));
  }
  if (isPaused) showPaused(lastContact);
  else if (!hasContact) showNoContact(lastContact);
  else if (model) showHealth(model);
  document.body.classList.toggle('outdated', !hasContact);
  update(byId('pause'), isPaused ? 'Resume' : 'Pause');
}

/**
 * Gives up on a silence, and not on a download that is slow.
 * @returns {Promise<string>}
 */
async function fetchStatus() {
  const abort = new AbortController();
  const allowTime = () => setTimeout(() => abort.abort(), TIMEOUT_MS);
  let timer = allowTime();
  const progress = new TransformStream({
    transform(chunk, output) {
      clearTimeout(timer);
      timer = allowTime();
      output.enqueue(chunk);
    },
  });
  const response = await fetch('status.json', {signal: abort.signal});
  if (!response.ok) throw new Error(response.statusText);
  return new Response(response.body?.pipeThrough(progress)).text();
}

/** @param {Status} status */
function take(status) {
  // Another version has its own page.
  if (model && status.version !== model.status.version) return location.reload();
  lastContact = new Date();
  if (status.uptime !== model?.status.uptime) model = makeModel(history, status);
}

async function refresh() {
  const text = isPaused ? '' : await fetchStatus().catch(() => '');
  setTimeout(refresh, Math.min(Math.max(INTERVAL_MS, text.length / BYTES_A_MILLISECOND), LONGEST_INTERVAL_MS));
  if (isPaused) return history.interrupt();
  try {
    take(JSON.parse(text));
    hasContact = true;
  } catch (error) {
    if (text) console.error(error);
    history.interrupt();
    hasContact = false;
  }
  draw();
}

/** The field of each setting, and the list that it changes. */
const FIELDS = /** @type {const} */ ({
  listeners: {id: 'listener-filter', list: 'listeners'},
  order: {id: 'listener-order', list: 'listeners'},
  servers: {id: 'server-filter', list: 'servers'},
});

/** @param {keyof typeof FIELDS} setting */
const fieldOf = (setting) => /** @type {HTMLInputElement} */ (byId(FIELDS[setting].id));

/** @param {keyof typeof FIELDS} setting */
function readField(setting) {
  view.choose(setting, fieldOf(setting).value);
  view.pages.delete(FIELDS[setting].list);
  draw();
}

/** @param {'listeners' | 'servers'} setting @param {string} text */
function showOnly(setting, text) {
  const field = fieldOf(setting);
  field.value = text;
  readField(setting);
  field.focus({preventScroll: true});
  field.closest('section')?.scrollIntoView();
}

/** @type {Record<string, (value: string, button: HTMLElement) => void>} */
const ACTIONS = {
  'dismiss-losses': view.dismiss,
  pause: () => (isPaused = !isPaused),
  'show-listeners': (text) => showOnly('listeners', text),
  'show-servers': (text) => showOnly('servers', text),
  'sort-servers': (order) => {
    view.choose('sort', order);
    view.pages.delete('servers');
  },
  'toggle-listener': (name, button) => view.expanded.set(name, button.getAttribute('aria-expanded') !== 'true'),
  'turn-page': (list, button) => view.pages.set(list, Number(button.dataset.page)),
};

document.addEventListener('click', ({target}) => {
  const button = target instanceof Element ? target.closest('button') : null;
  if (!button?.dataset.action) return;
  ACTIONS[button.dataset.action](button.dataset.value ?? '', button);
  draw();
});

for (const setting of /** @type {(keyof typeof FIELDS)[]} */ (Object.keys(FIELDS))) {
  fieldOf(setting).value = view.setting(setting);
  fieldOf(setting).addEventListener('input', () => readField(setting));
}

refresh();
