// Each export draws one part of the page from the model.

import { el, note, pill, quoted, stepLabel, svg, table, who } from './dom.js';
import { bytes, count, percent, plural, time, unknown } from './format.js';
import { groupBy, sum } from './model.js';
import { stepsOf, taskName, topicName, topicsOf } from './names.js';

const meter = share => el('span', { class: 'meter' }, el('i', { style: `width:${percent(Math.min(share, 1))}` }));

function spark(points) {
  const top = Math.max(...points, 1);
  return points.length > 1 && svg('svg', { class: 'spark', viewBox: `0 0 ${points.length - 1} 1`, preserveAspectRatio: 'none', 'aria-hidden': true },
    svg('polyline', { points: points.map((value, i) => `${i},${1 - value / top}`).join(' ') }));
}

function commitTime(instances) {
  const ms = sum(instances, i => i.commitMsRate) / sum(instances, i => i.commitRate);
  return Number.isFinite(ms) ? `${count(ms)} ms` : unknown;
}

export function tiles(model) {
  const tile = (id, label, value, detail, { tone = '', trend = [] } = {}) =>
    el('div', { class: 'card tile', id: `tile-${id}` }, el('span', { class: 'faint' }, label), el('b', { class: tone }, value), el('span', { class: 'faint' }, detail), spark(trend));
  const lost = dead => sum(model.drops.filter(d => d.deadLettered === dead), d => d.count);
  const whole = model.running >= model.taskCount;
  const running = model.taskCount > 0 ? `${model.running} of ${model.taskCount}` : '0';
  const instances = model.reporting.length < model.instances.length ? `${model.reporting.length} of ${model.instances.length} instances` : plural(model.instances.length, 'instance');
  return [
    tile('rate', 'Input a second', model.stale ? unknown : count(model.rate), `${count(sum(model.reporting, i => i.report.input))} records in all`, { trend: model.trends.rate }),
    model.stale ? tile('lag', 'Lag', 'unknown', `was ${count(model.lag)}`)
      : tile('lag', 'Lag', model.running > 0 ? count(model.lag) : unknown, whole ? 'offsets' : 'of running tasks only', { trend: model.trends.lag }),
    model.stale ? tile('tasks', 'Tasks running', 'unknown', model.problem ? `was ${model.running} on this instance` : `was ${running}`)
      : tile('tasks', 'Tasks running', running, `on ${instances}`, { tone: whole ? '' : 'warn' }),
    tile('commits', 'Commit time', commitTime(model.reporting), `${count(sum(model.reporting, i => i.report.failures))} failed`),
    tile('disk', 'State on disk', bytes(sum(model.copies, t => t.diskBytes)), 'with standbys'),
    tile('dead', 'Dead-lettered', count(lost(true)), `${count(lost(false))} more dropped`, { tone: lost(true) > 0 ? 'warn' : '' }),
  ];
}

export function restores(model) {
  const rows = model.copies.flatMap(task => task.stores.filter(s => s.restore).map(store => ({ task, store, ...store.restore })));
  // Only active tasks keep input waiting.
  rows.sort((a, b) => (b.task.role === 'active') - (a.task.role === 'active') || (b.total - b.done) - (a.total - a.done));
  const share = r => r.total > 0 ? r.done / r.total : 1;
  return rows.length === 0 ? [] : table([
    ['Store', r => r.store.name],
    ['Task', r => taskName(r.task)],
    ['Instance', r => who(r.task.instance)],
    ['As', r => r.task.role],
    ['Offsets left', r => count(r.total - r.done), 'number'],
    ['Progress', r => [percent(share(r)), meter(share(r))], 'number'],
  ], rows, '', 10);
}

// skewLimit is how many times the mean a partition may take before it stands out.
const skewLimit = 2;
const barHeight = 64;

function spread(model, group, size, tasks) {
  const byPartition = new Map(tasks.map(t => [t.partition, t]));
  const busiest = Math.max(0, ...tasks.map(t => t.rate || 0));
  const hottest = tasks.find(t => t.rate === busiest);
  const skew = busiest / (sum(tasks, t => t.rate) / tasks.filter(t => t.rate >= 0).length);
  const bar = partition => {
    const task = byPartition.get(partition);
    const title = task ? `Partition ${partition} on ${task.instance.name}: ${count(task.rate)}/s, lag ${count(task.inputLag)}` : `Partition ${partition} has no report`;
    return el('div', { class: 'bar', title },
      el('i', { style: `${task?.instance.hue ?? '--hue: var(--line)'};height:${Math.round(barHeight * (task?.rate / busiest || 0))}px` }),
      el('span', {}, size <= 4 ? `${partition} · ${count(task?.rate)}/s` : partition));
  };
  return el('div', { class: 'spread' },
    el('h3', {}, el('span', {}, topicsOf(model, group).join(', ') || group),
      size > 1 && Number.isFinite(skew) && pill(skew >= skewLimit ? 'warn' : 'faint', `partition ${hottest.partition}: ${skew.toFixed(1)}× the mean`),
      el('span', { class: 'faint' }, `lag ${model.stale ? 'unknown' : count(sum(tasks, t => t.inputLag))}`)),
    el('div', { class: size > 64 ? 'bars dense packed' : size > 16 ? 'bars dense' : 'bars' }, Array.from({ length: size }, (_, partition) => bar(partition))));
}

export function partitions(model) {
  const tasks = groupBy(model.active, t => t.group);
  return model.partitions.size === 0 ? note('No task has been assigned.') : [...model.partitions].map(([group, size]) => spread(model, group, size, tasks.get(group) ?? []));
}

export function keys(model) {
  if (!model.reporting.some(i => i.report.sampling)) return note('Keys are data, so they are shown only by instances that have the option web.ShowHotKeys.');
  const hottest = model.reporting.flatMap(instance => instance.report.hotKeys.map(key => ({ ...key, instance })))
    .sort((a, b) => b.perSecond - a.perSecond).slice(0, 8);
  return table([
    ['Key', k => k.key.endsWith('…') ? el('span', { class: 'data' }, k.key) // It has been cut.
      : el('button', { class: 'data', 'data-key': k.key, 'data-identity': `${k.topic} ${k.partition} ${k.key}`, title: 'Copy to the look-up' },
        k.key && k.key === k.key.trim() ? k.key : quoted(k.key))],
    ['Topic', k => topicName(model, k.topic)],
    ['Partition', k => k.partition, 'number'],
    ['Instance', k => who(k.instance)],
    ['Rate', k => `${count(k.perSecond)}/s`, 'number'],
    ['Of its task', k => [percent(k.share), meter(k.share)], 'number'],
  ], hottest, 'No key stands out yet.');
}

function stateOf(model, { report, cutOff }) {
  if (!report) return pill('bad', 'no report');
  if (cutOff) return pill('bad', 'cut off from Kafka');
  if (model.stale) return pill('faint', `was ${report.state}`);
  if (report.operations.cutover?.fencedBy) return pill('warn', 'fenced');
  if (report.stalls.length > 0) return pill('bad', 'stalled');
  if (report.paused) return pill('warn', 'paused');
  return pill(report.state === 'running' ? 'good' : report.state === 'failed' ? 'bad' : 'warn', report.state);
}

export function instances(model) {
  const known = cell => i => i.report ? cell(i) : unknown;
  return table([
    ['Name', i => [who(i), el('div', { class: 'faint' }, i.address, i.self && model.instances.length > 1 && ' (this\u00a0one)')]],
    ['State', i => stateOf(model, i)],
    ['Active', known(i => i.tasks.filter(t => t.role === 'active').length), 'number'],
    ['Standby', known(i => i.tasks.filter(t => t.role !== 'active').length), 'number'],
    ['Input', known(i => `${count(i.rate)}/s`), 'number'],
    ['Commit', i => commitTime([i]), 'number'],
  ], model.instances, '');
}

export function stores(model) {
  const parts = model.copies.flatMap(task => task.stores.map(store => ({ ...store, active: task.role === 'active' })));
  const rows = [...groupBy(parts, s => s.name)].sort(([a], [b]) => a.localeCompare(b)).map(([name, all]) => ({
    name, active: all.filter(s => s.active), standby: all.filter(s => !s.active),
    measure: s => s.inMemory ? s.memoryRows : s.diskBytes,
    text: n => all[0].inMemory ? plural(n, 'row') : bytes(n),
  }));
  return table([
    ['Store', r => r.name],
    ['Size', r => r.text(sum(r.active, r.measure)), 'number'],
    ['Largest partition', r => r.text(Math.max(0, ...r.active.map(r.measure))), 'number'],
    ['On standbys', r => r.standby.length > 0 ? r.text(sum(r.standby, r.measure)) : unknown, 'number'],
  ], rows, 'No task has a store.');
}

export const dropped = model => table([
  // Another instance may run steps that this one lacks.
  ['Step', d => stepsOf(model, d.step).length > 0 ? stepsOf(model, d.step).map((step, i) => [i > 0 && ' or ', stepLabel(step)]) : d.step],
  ['Reason', d => d.reason],
  ['Fate', d => d.deadLettered ? pill('warn', 'dead-lettered') : pill('faint', 'dropped')],
  ['Records', d => count(d.count), 'number'],
], model.drops.toSorted((a, b) => b.count - a.count), 'No record has been dropped.');

const behind = t => t.restoreLag < 0 ? 'starting' : `${count(t.restoreLag)} behind`;

function taskState(model, t) {
  if (!t.instance) return model.problem ? pill('faint', 'unknown') : pill('bad', 'no owner reports it');
  if (t.instance.cutOff) return pill('bad', 'waiting for Kafka');
  if (model.stale) return pill('faint', t.running ? 'was running' : 'was starting');
  if (t.instance.report.stalls.some(stall => stall.startsWith(`task ${taskName(t)} `))) return pill('bad', 'stalled');
  if (!t.running) return pill('warn', t.restoreLag > 0 ? `restoring, ${behind(t)}` : 'starting');
  return t.instance.report.paused ? pill('warn', 'paused') : pill('good', 'running');
}

export function tasks(model) {
  const standbys = groupBy(model.copies.filter(t => t.role !== 'active'), taskName);
  const owned = new Set(model.active.map(taskName));
  const orphans = [...model.partitions].flatMap(([group, size]) => Array.from({ length: size }, (_, partition) =>
    ({ group, partition, running: false, inputLag: 0, eventTime: -1, stores: [] }))).filter(t => !owned.has(taskName(t)));
  const rows = [...model.active, ...orphans].sort((a, b) => a.group.localeCompare(b.group) || a.partition - b.partition);
  // A long table is cut, so it starts with the tasks that need a look.
  if (rows.length > 50) rows.sort((a, b) => a.running - b.running || b.inputLag - a.inputLag);
  const standby = s => el('div', {}, who(s.instance), !model.stale && !s.instance.cutOff && el('span', { class: 'faint' }, ` ${s.role === 'standby' ? '' : `${s.role}, `}${behind(s)}`));
  return table([
    ['Task', taskName],
    ['Instance', t => t.instance ? who(t.instance) : unknown],
    ['State', t => taskState(model, t)],
    ['Standbys', t => standbys.get(taskName(t))?.map(standby) ?? unknown],
    ['Event time', t => t.eventTime < 0 ? unknown : time(t.eventTime)],
    ['Rate', t => `${count(t.rate)}/s`, 'number'],
    ['Lag', t => t.running && !model.stale && !t.instance.cutOff ? count(t.inputLag) : unknown, 'number'],
    ['Disk', t => t.stores.length > 0 ? bytes(t.diskBytes) : unknown, 'number'],
  ], rows, 'No task is active.');
}
