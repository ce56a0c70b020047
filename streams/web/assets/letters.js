// Reads the dead-letter topics when it is asked to. They are never polled.

import { get } from './api.js';
import { byId, el, note, quoted, show, table } from './dom.js';
import { time } from './format.js';

export function offerLetters(model) {
  byId('letters-card').hidden = model.deadLetterTopics.length === 0;
  byId('letters-read').hidden = !model.lettersShown;
  show('letters-topics', `Topic: ${model.deadLetterTopics.join(', ')}`);
  if (!model.lettersShown) show('letters', note('Dead letters are data, so they are shown only by instances that have the option web.ShowDeadLetters.'));
}

const orNull = (text, draw) => text === null ? el('span', { class: 'faint' }, 'null') : draw(text);

const data = text => el('span', { class: 'data' }, text);

const answer = letters => [
  table([
    ['Record', l => [el('div', {}, time(l.time)), l.origin && el('div', { class: 'faint' }, `From ${l.origin}`), el('div', { class: 'faint' }, `Now in ${l.at}`)], 'nowrap'],
    ['Key', l => orNull(l.key, quoted)],
    ['Value', l => orNull(l.value, data)],
    ['Error', l => data(l.error)],
  ], letters, 'There is no dead letter at the end of any partition.'),
  note(`Read at ${new Date().toLocaleTimeString()}.`),
];

let reading = false;

byId('letters-read').addEventListener('click', async () => {
  if (reading) return;
  reading = true;
  show('letters', note('Reading…'));
  try {
    show('letters', answer(JSON.parse(await get('v1/dashboard/dead-letters')).letters));
  } catch (error) {
    show('letters', el('p', { class: 'notice' }, `${error.message}.`));
  }
  reading = false;
});
