// Draws the optional features. Each export is empty for an application that does not use its own.

import { el, pill, table, who } from './dom.js';
import { ago, bytes, count, duration, plural, some, time, unknown } from './format.js';
import { groupBy, sum } from './model.js';

// using returns what each instance reports of a feature, with that instance.
const using = (model, feature) => model.reporting.flatMap(instance =>
  [instance.report.operations[feature] ?? []].flat().map(entry => ({ ...entry, instance })));

const row = (id, title, state, ...sentences) =>
  el('div', { class: 'operation', id: `operation-${id}` }, el('b', {}, title), el('span', {}, state), el('span', {}, sentences.filter(Boolean).join(' ')));

// totals adds up a map of counts over the instances, and spells each entry.
function totals(entries, field, spell) {
  const byName = groupBy(entries.flatMap(entry => Object.entries(entry[field])), ([name]) => name);
  return some([...byName].map(([name, counts]) => spell(sum(counts, ([, n]) => n), name)), 6);
}

// Each instance knows the whole group's progress, so the one that serves the page speaks for all.
const own = entries => entries.find(entry => entry.instance.self) ?? entries[0];

function bound(entries) {
  const b = own(entries);
  const until = `It runs until ${b.until === 'end' ? 'the end of its input' : b.until}.`;
  if (b.drained) return row('bound', 'Bounded run', pill('good', 'drained'), 'All input before the bound has been processed and committed.');
  if (!b.found) return row('bound', 'Bounded run', pill('faint', 'finding its bound'), until);
  return row('bound', 'Bounded run', pill('faint', 'under way'), until,
    `Left: ${plural(b.inputLeft, 'input offset')} and ${plural(b.internalLeft, 'internal offset')}.`, b.waitsFor && `It waits for: ${b.waitsFor}.`);
}

function shadow(entries) {
  const writing = [...new Set(entries.flatMap(s => s.writingOut))];
  const written = totals(entries, 'writtenOut', (n, name) => `${plural(n, 'record')} of ${name}`);
  const kept = totals(entries, 'kept', (n, name) => `${plural(n, 'record')} from ${name}`);
  const { of } = entries[0];
  if (entries.some(s => s.muted)) {
    return row('shadow', 'Shadow', pill('warn', 'muted'), `It shadows ${of}, and sends no output until the cut-over.`, kept && `It has kept ${kept}.`);
  }
  return row('shadow', 'Shadow', writing.length > 0 ? pill('warn', 'writing out') : pill('good', 'unmuted'), `It has taken over from ${of}.`,
    writing.length > 0 && `It is writing out ${writing.join(', ')}.`, written && `It has written out ${written}.`);
}

const rounds = {
  prepare: 'The two applications are getting ready, and still take input.',
  hold: 'Input is held while the cut is chosen.',
  drain: 'Both applications run up to the cut, and drain.',
  halt: 'Nothing is committed until the old application is fenced, or the cut-over is abandoned.',
};

function cutover(entries) {
  const [fenced, going] = [entries.find(c => c.fencedBy), entries.find(c => c.step)];
  if (fenced) return row('cutover', 'Cut-over', pill('warn', 'fenced'), `${fenced.fencedBy} has replaced this application, which will not start again.`);
  if (going) return row('cutover', 'Cut-over', pill('warn', going.step), 'One is under way.', rounds[going.step]);
  return row('cutover', 'Cut-over', pill('good', 'done'), `The output was silent for ${duration(own(entries).silenceMs)}.`);
}

function snapshots(entries) {
  const total = field => sum(entries, s => s[field]);
  const tasks = entries.flatMap(s => s.instance.tasks).filter(t => t.running && t.stores.some(store => !store.inMemory));
  const saved = tasks.filter(t => t.snapshotAt > 0);
  const oldest = saved.toSorted((a, b) => a.snapshotAt - b.snapshotAt)[0];
  const troubled = entries.find(s => s.lastProblem);
  const tone = total('failures') > 0 ? 'warn' : saved.length > 0 && saved.length === tasks.length ? 'good' : 'faint';
  return row('snapshots', 'Snapshots', pill(tone, `${saved.length} of ${plural(tasks.length, 'task')}`),
    oldest && `The oldest was current ${ago(oldest.snapshotAt, oldest.instance.report)}.`,
    `${count(total('uploads'))} uploaded (${bytes(total('uploadedBytes'))}), ${count(total('failures'))} failed.`,
    total('restores') + total('fallbacks') > 0 && `${plural(total('restores'), 'task')} started from one, and ${count(total('fallbacks'))} fell back to the changelog.`,
    troubled && `The last problem on ${troubled.instance.name}: ${troubled.lastProblem}.`);
}

function savepoints(entries) {
  const s = own(entries);
  const { report } = s.instance;
  return row('savepoints', 'Live savepoints', s.failures > 0 ? pill('bad', `${count(s.failures)} abandoned`) : pill('good', ago(s.last, report)),
    s.last > 0 ? `The latest is of ${time(s.last)}, in ${s.location}. It has ${bytes(s.bytes)}, and held the input for ${duration(s.heldMs)}.` : 'None has been finished.',
    s.failures > 0 && `One was abandoned ${ago(s.failedAt, report)}: ${s.failure}.`);
}

export const operations = model => Object.entries({ bound, shadow, cutover, snapshots, savepoints })
  .flatMap(([feature, draw]) => using(model, feature).length > 0 ? draw(using(model, feature)) : []);

const failing = (text, parts) => [pill('bad', text), el('div', { class: 'faint' }, `The log of ${some(parts.map(p => p.instance.name))} has the cause.`)];

const latest = (parts, field) => parts.filter(p => p[field] > 0).sort((a, b) => b[field] - a[field]).map(p => ago(p[field], p.instance.report))[0];

function sinkState(model, parts) {
  const partitions = sum(parts, s => s.failing);
  if (partitions > 0) return failing(`failing in ${plural(partitions, 'partition')}`, parts.filter(s => s.failing > 0));
  if (parts.some(s => s.instance.report.operations.shadow?.muted)) return pill('warn', 'muted');
  if (model.stale) return pill('faint', 'unknown');
  return model.active.some(t => t.running && t.group === `${parts[0].name}-sink`) ? pill('good', 'running') : pill('faint', 'not running');
}

export function sinks(model) {
  const rows = [...groupBy(using(model, 'sinks'), s => s.name).values()];
  return rows.length === 0 ? [] : table([
    ['Sink', parts => parts[0].name],
    ['State', parts => sinkState(model, parts)],
    ['Lag', parts => model.stale ? unknown : count(sum(parts, s => s.lag)), 'number'],
    ['Stored', parts => count(sum(parts, s => s.records)), 'number'],
    ['Retries', parts => count(sum(parts, s => s.retries)), 'number'],
    ['Last failure', parts => latest(parts, 'failedAt') ?? unknown, 'number'],
  ], rows, '');
}

function outboxState(parts) {
  const relay = parts.find(o => o.relaying && !o.failing);
  if (relay) return ['relayed by ', who(relay.instance)];
  return parts.some(o => o.failing) ? failing('failing', parts.filter(o => o.failing)) : pill('warn', 'no relay');
}

export function outboxes(model) {
  const rows = [...groupBy(using(model, 'outboxes'), o => o.topic).values()];
  return rows.length === 0 ? [] : table([
    ['Table', parts => parts[0].table],
    ['Topic', parts => parts[0].topic],
    ['State', outboxState],
    ['Rows', parts => count(sum(parts, o => o.relayed)), 'number'],
    ['Retries', parts => count(sum(parts, o => o.retries)), 'number'],
    ['Caught up', parts => latest(parts, 'caughtUp') ?? unknown, 'number'],
  ], rows, '');
}
