// Each export draws one part of the page from the model.

import { el, note, pill, svg, table } from './dom.js';
import { bytes, count, percent, plural, time, unknown } from './format.js';
import { groupBy, sum, taskName } from './model.js';

const who = instance => el('span', { class: 'who', title: instance.name }, el('i', { class: 'dot', style: instance.hue }), instance.name);

const meter = share => el('span', { class: 'meter' }, el('i', { style: `width:${percent(Math.min(share, 1))}` }));

export function health(model) {
  const some = test => model.reporting.some(i => test(i.report, i));
  if (some(r => r.state === 'failed')) return pill('bad', 'Failed');
  if (some(r => r.stalls.length > 0)) return pill('bad', 'Stalled');
  if (some((_, i) => i.failureRate > 0)) return pill('bad', 'Commits are failing');
  if (model.problem || model.reporting.length < model.instances.length) return pill('warn', 'Partly unknown');
  if (some(r => r.paused)) return pill('warn', 'Paused');
  if (some(r => r.state === 'restoring')) return pill('warn', 'Restoring');
  if (model.running < model.taskCount) return pill('warn', 'Tasks are moving');
  return pill('good', 'Running');
}

export function notices(model) {
  const texts = model.instances.flatMap(i => [
    i.problem && `The numbers leave out ${i.name}: ${i.problem}.`,
    i.report && !i.sameTopology && `${i.name} runs another topology, so the drawing leaves out its rates.`,
    ...(i.report?.stalls ?? []).map(stall => `${i.name} has stalled: ${stall}.`),
  ]);
  return [model.problem && `Only this instance is shown: ${model.problem}.`, ...texts].filter(Boolean).slice(0, 10).map(text => el('p', { class: 'notice' }, text));
}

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
  return [
    tile('rate', 'Records a second', count(model.rate), `${count(sum(model.reporting, i => i.report.processed))} in all`, { trend: model.trends.rate }),
    tile('lag', 'Input lag', count(model.lag), 'offsets, of running tasks', { trend: model.trends.lag }),
    tile('tasks', 'Tasks running', `${model.running} of ${model.taskCount || unknown}`, `on ${plural(model.instances.length, 'instance')}`, { tone: model.running < model.taskCount ? 'warn' : '' }),
    tile('commits', 'Commit time', commitTime(model.reporting), `${count(sum(model.reporting, i => i.report.failures))} failed`),
    tile('disk', 'State on disk', bytes(sum(model.copies, t => t.diskBytes)), 'with standbys'),
    tile('dead', 'Dead-lettered', count(lost(true)), `${count(lost(false))} more dropped`, { tone: lost(true) > 0 ? 'warn' : '' }),
  ];
}

export const restoring = model => model.copies.flatMap(task => task.stores.filter(s => s.restore).map(store => ({ task, store, ...store.restore })));

export const restores = model => table([
  ['Store', r => r.store.name],
  ['Task', r => taskName(r.task)],
  ['Instance', r => who(r.task.instance)],
  ['As', r => r.task.role],
  ['Offsets left', r => count(r.total - r.done), 'number'],
  ['Progress', r => [percent(r.done / r.total), meter(r.done / r.total)], 'number'],
], restoring(model), '');

// skewLimit is how many times the mean a partition may take before it stands out.
const skewLimit = 2;
const barHeight = 64;

function spread(group, size, tasks) {
  const byPartition = new Map(tasks.map(t => [t.partition, t]));
  const busiest = Math.max(0, ...tasks.map(t => t.rate || 0));
  const skew = busiest / (sum(tasks, t => t.rate) / tasks.filter(t => t.rate >= 0).length);
  const bar = partition => {
    const task = byPartition.get(partition);
    const title = task ? `Partition ${partition} on ${task.instance.name}: ${count(task.rate)}/s, lag ${count(task.inputLag)}` : `Partition ${partition} has no report`;
    return el('div', { class: 'bar', title },
      el('i', { style: `${task?.instance.hue ?? '--hue: var(--line)'};height:${Math.round(barHeight * (task?.rate / busiest || 0))}px` }),
      el('span', {}, size <= 8 ? `${partition} · ${count(task?.rate)}/s` : partition));
  };
  return el('div', { class: 'spread' },
    el('h3', {}, group,
      size > 1 && Number.isFinite(skew) && pill(skew >= skewLimit ? 'warn' : 'faint', `busiest ${skew.toFixed(1)}× the mean`),
      el('span', { class: 'faint' }, `lag ${count(sum(tasks, t => t.inputLag))}`)),
    el('div', { class: size > 24 ? 'bars dense' : 'bars' }, Array.from({ length: size }, (_, partition) => bar(partition))));
}

export function partitions(model) {
  const tasks = groupBy(model.active, t => t.group);
  return model.partitions.size === 0 ? note('The group has yet to settle.') : [...model.partitions].map(([group, size]) => spread(group, size, tasks.get(group) ?? []));
}

export function keys(model) {
  if (!model.reporting.some(i => i.report.sampling)) return note('Keys are data, so they are shown only by instances that have the option web.ShowHotKeys.');
  const hottest = model.reporting.flatMap(i => i.report.hotKeys).sort((a, b) => b.perSecond - a.perSecond).slice(0, 8);
  return table([
    ['Key', k => k.key.endsWith('…') ? el('span', { class: 'data' }, k.key) // It has been cut.
      : el('button', { class: 'data', 'data-key': k.key, title: 'Copy to the look-up' }, k.key || el('span', { class: 'faint' }, '(empty)'))],
    ['Topic', k => [k.topic.replace(`${model.application}-`, ''), el('span', { class: 'faint' }, `\u00a0${k.partition}`)]],
    ['Rate', k => `${count(k.perSecond)}/s`, 'number'],
    ['Of its task', k => [percent(k.share), meter(k.share)], 'number'],
  ], hottest, 'No key stands out yet.');
}

function stateOf({ report }) {
  if (!report) return pill('bad', 'unreachable');
  if (report.stalls.length > 0) return pill('bad', 'stalled');
  if (report.paused) return pill('warn', 'paused');
  return pill(report.state === 'running' ? 'good' : report.state === 'failed' ? 'bad' : 'warn', report.state);
}

export function instances(model) {
  const known = cell => i => i.report ? cell(i) : unknown;
  return table([
    ['Name', i => [who(i), el('div', { class: 'faint' }, i.address, i.self && model.instances.length > 1 && ' (this\u00a0one)')]],
    ['State', stateOf],
    ['Active', known(i => i.tasks.filter(t => t.role === 'active').length), 'number'],
    ['Standby', known(i => i.tasks.filter(t => t.role !== 'active').length), 'number'],
    ['Rate', known(i => `${count(i.rate)}/s`), 'number'],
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
  ['Step', d => d.step],
  ['Reason', d => d.reason],
  ['Fate', d => d.deadLettered ? pill('warn', 'dead-lettered') : pill('faint', 'dropped')],
  ['Records', d => count(d.count), 'number'],
], model.drops.toSorted((a, b) => b.count - a.count), 'No record has been dropped.');

export function tasks(model) {
  const standbys = groupBy(model.copies.filter(t => t.role !== 'active'), taskName);
  const behind = t => t.restoreLag < 0 ? 'starting' : `${count(t.restoreLag)} behind`;
  const rows = model.active.toSorted((a, b) => a.group.localeCompare(b.group) || a.partition - b.partition);
  // A long table is cut, so it starts with the tasks that need a look.
  if (rows.length > 50) rows.sort((a, b) => a.running - b.running || b.inputLag - a.inputLag);
  return table([
    ['Task', taskName],
    ['Instance', t => who(t.instance)],
    ['State', t => t.running ? pill('good', 'running') : pill('warn', t.restoreLag > 0 ? `restoring, ${behind(t)}` : 'starting')],
    ['Standbys', t => (standbys.get(taskName(t)) ?? []).map(s => el('div', {}, who(s.instance), el('span', { class: 'faint' }, ` ${s.role === 'standby' ? '' : `${s.role}, `}${behind(s)}`)))],
    ['Event time', t => el('span', { title: t.heldBy.length > 0 ? `Its windows wait for ${t.heldBy.join(', ')}` : '' }, t.eventTime < 0 ? unknown : time(t.eventTime))],
    ['Rate', t => `${count(t.rate)}/s`, 'number'],
    ['Lag', t => t.running ? count(t.inputLag) : unknown, 'number'],
    ['Disk', t => t.stores.length > 0 ? bytes(t.diskBytes) : unknown, 'number'],
  ], rows, 'No task is active.');
}
