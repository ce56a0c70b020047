import { get } from './api.js';
import { byId, el, note, quoted, show, table } from './dom.js';
import { time } from './format.js';

const maxEntries = 50;
// A page of windows covers only so many starts, and may be empty with more to come.
const maxPages = 100;

let stores = [];
// asked numbers the look-ups, so that a slow answer cannot replace a later one.
let asked = 0;

const chosen = () => stores[byId('lookup-store').selectedIndex];

const hint = () => { byId('lookup-key').placeholder = chosen()?.keyType === 'string' ? 'Key' : `Key, a ${chosen()?.keyType} as JSON`; };

// listStores reports whether it could.
export async function listStores() {
  try {
    stores = JSON.parse(await get('v1/stores')).stores;
  } catch (error) {
    show('lookup-result', note(`The stores cannot be listed. ${error.message}.`));
    return false;
  }
  show('lookup-store', stores.map(store => el('option', {}, store.name)));
  show('lookup-result', stores.length === 0 && note('No store is exposed. Name some with the option web.Stores.'));
  byId('lookup').hidden = stores.length === 0;
  hint();
  return true;
}

const data = value => el('span', { class: 'data' }, typeof value === 'string' ? value : JSON.stringify(value, null, 2));

function answer(body, store, key) {
  // Numbers keep their digits: JavaScript would round an int64. Without the means, the body is shown as it came.
  if (!JSON.rawJSON) return data(body);
  const page = JSON.parse(body, (_, value, { source }) => typeof value === 'number' ? JSON.rawJSON(source) : value);
  const windowed = page.entries.some(e => e.start);
  return [
    page.entries.length > 0 && note([`In ${store.name}, for `, quoted(key), ':']),
    table([
      ['Key', e => data(e.key)],
      ['Value', e => data(e.value)],
      windowed ? ['Window', e => [el('div', {}, time(e.start)), el('div', {}, time(e.end))], 'number'] : ['Time', e => time(e.time), 'number'],
    ], page.entries, page.next ? 'The search was given up before its end.' : [`${store.name} has no row for `, quoted(key), '.']),
    page.next && page.entries.length > 0 && note(`The latest ${page.entries.length}.`),
  ];
}

async function firstFilledPage(store, parameters) {
  for (let pages = 1, after = {}; ; pages++) {
    const body = await get(`v1/stores/${encodeURIComponent(store.name)}?${new URLSearchParams({ ...parameters, ...after })}`);
    const page = JSON.parse(body);
    if (page.entries.length > 0 || !page.next || pages === maxPages) return body;
    after = { after: page.next };
  }
}

// A hot key of bytes is shown as text or in hex, and asked for in base64.
function base64(shown) {
  const bytes = /^0x([0-9a-f]{2})+$/.test(shown) ? shown.slice(2).match(/../g).map(pair => parseInt(pair, 16)) : new TextEncoder().encode(shown);
  return btoa(String.fromCharCode(...bytes));
}

async function lookUp() {
  const [store, key, turn] = [chosen(), byId('lookup-key').value, ++asked];
  const latest = ['window', 'session'].includes(store.kind) ? { order: 'descending', limit: maxEntries } : {};
  let result;
  show('lookup-result', note('Looking…'));
  try {
    result = answer(await firstFilledPage(store, { key, ...latest }), store, key);
  } catch (error) {
    result = el('p', { class: 'notice' }, `There is no answer. ${error.message}.`);
  }
  if (turn === asked) show('lookup-result', result);
}

byId('lookup').addEventListener('submit', event => {
  event.preventDefault();
  lookUp();
});
byId('lookup-store').addEventListener('change', () => {
  asked++; // An answer that is on its way is of the other store.
  show('lookup-result');
  hint();
});
byId('keys').addEventListener('click', event => {
  const key = event.target.closest('[data-key]')?.dataset.key;
  if (key === undefined) return;
  byId('lookup-key').value = chosen()?.keyType === '[]uint8' ? base64(key) : key;
  byId('lookup-key').focus();
});
