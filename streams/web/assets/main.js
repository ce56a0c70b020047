import { get, hasToken, noAnswer, setToken, takeTokenFromLink } from './api.js';
import { byId, el, pill, show } from './dom.js';
import { health, notices, outage } from './health.js';
import { offerLetters } from './letters.js';
import { listStores } from './lookup.js';
import { update } from './model.js';
import { operations, outboxes, sinks } from './operations.js';
import * as panels from './panels.js';
import { narrow, topology } from './topology.js';
import { watermarks } from './watermarks.js';

const interval = 1000;
// patience outlasts the instance's own waits for the group's listing and for its peers.
const patience = 3500;

const parts = { ...panels, notices, topology };
// Each of these has a card, which is hidden while it has nothing to show.
const optionalParts = { restores: panels.restores, operations, sinks, outboxes, watermarks };

let storesListed = false;
// last is the latest model and its time. Lost is the failure that has kept a newer one away, if any.
let last, lost;

function drawHeader() {
  const asOf = last && `The figures are from ${last.at.toLocaleTimeString()}.`;
  const alarm = lost ? [`${lost.message}.`, asOf, 'Trying again.'].filter(Boolean).join(' ') : outage(last.model);
  show('health', lost ? pill('bad', lost.title ?? 'No connection') : health(last.model));
  show('connection', alarm && el('p', { class: 'notice alarm' }, alarm));
  show('updated', last && `Updated ${last.at.toLocaleTimeString()}`);
}

function draw() {
  if (last || lost) drawHeader();
  if (!last) return;
  const model = { ...last.model, stale: Boolean(lost) || last.model.outage };
  document.title = `${model.stale ? '(stale) ' : ''}${model.application} · Millrace`;
  show('application', model.application);
  byId('main').classList.toggle('stale', model.stale);
  for (const [id, part] of Object.entries({ ...parts, ...optionalParts })) show(id, part(model));
  for (const id of Object.keys(optionalParts)) byId(id).parentElement.hidden = !byId(id).hasChildNodes();
  offerLetters(model);
}

function lose(failure) {
  lost = failure;
  draw();
}

// tokenGiven ends the wait for a token, if there is one.
let tokenGiven = () => {};

function askForToken() {
  [byId('login').hidden, byId('main').hidden] = [false, true];
  [last, lost] = [];
  for (const id of ['health', 'connection', 'updated']) show(id);
  show('login-problem', hasToken() && 'That token was refused.');
  byId('token').focus();
  return new Promise(given => { tokenGiven = given; });
}

byId('login').addEventListener('submit', event => {
  event.preventDefault();
  setToken(byId('token').value);
  byId('token').value = '';
  tokenGiven();
});
// A link that differs only in its fragment does not load the page again.
addEventListener('hashchange', () => takeTokenFromLink() && tokenGiven());
narrow.addEventListener('change', draw);

async function refresh() {
  const overdue = setTimeout(() => lose(noAnswer()), patience);
  const overview = await get('v1/dashboard/group').finally(() => clearTimeout(overdue));
  [last, lost] = [{ model: update(JSON.parse(overview)), at: new Date() }, undefined];
  [byId('login').hidden, byId('main').hidden] = [true, false];
  draw();
  // A middleware may allow the dashboard and not the stores, so their failure is the look-up's alone.
  if (!storesListed) listStores().then(listed => { storesListed = listed; });
}

takeTokenFromLink();
for (;;) {
  try {
    // A hidden tab asks nothing, which lets the sampling of keys stop.
    if (!document.hidden) await refresh();
  } catch (error) {
    if (error.status === 401) {
      await askForToken();
      continue;
    }
    lose(error);
  }
  await new Promise(wake => setTimeout(wake, interval));
}
