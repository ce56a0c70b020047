// Draws each sub-topology as a lane, with its steps from left to right. A narrow page lists them from top to bottom.

import { el, svg } from './dom.js';
import { count, plural } from './format.js';
import { groupBy, sum } from './model.js';
import { stepName, stepsOf } from './names.js';

export const narrow = matchMedia('(max-width: 640px)');

const box = { width: 182, height: 60, gapX: 34, gapY: 12 };
const lane = { heading: 30, padding: 12, gap: 16, margin: 22 };

// place gives a lane's steps their columns and rows. A step stays in its first
// input's row if it can, and keeps the cells that its link crosses empty.
function place(steps) {
  const taken = new Set();
  const cells = [];
  for (const step of steps) {
    const above = [...step.inputs, ...step.reads].map(i => cells[i]).filter(Boolean);
    const column = Math.max(-1, ...above.map(cell => cell.column)) + 1;
    const from = above[0] ?? { column: -1, row: 0 };
    const crossed = row => Array.from({ length: column - from.column }, (_, i) => `${column - i},${row}`);
    let row = from.row;
    while (crossed(row).some(cell => taken.has(cell))) row++;
    crossed(row).forEach(cell => taken.add(cell));
    cells[step.index] = { column, row };
  }
  return cells;
}

function layOut(topology) {
  const steps = topology.steps.map((step, index) => ({ ...step, index }));
  // A lane comes after those that feed it.
  const rank = group => group[0].global ? -1 : Math.max(...group.filter(s => s.source).map(s => s.index));
  const groups = [...groupBy(steps, s => `${s.global} ${s.group}`).values()].sort((a, b) => rank(a) - rank(b));
  let top = 0;
  const lanes = groups.map(group => {
    const cells = place(group);
    const rows = Math.max(...group.map(s => cells[s.index].row)) + 1;
    const area = { first: group[0], steps: group, top, height: lane.heading + rows * (box.height + box.gapY) - box.gapY + lane.padding };
    for (const step of group) {
      step.lane = area;
      step.x = lane.margin + lane.padding + cells[step.index].column * (box.width + box.gapX);
      step.y = top + lane.heading + cells[step.index].row * (box.height + box.gapY);
    }
    top += area.height + lane.gap;
    return area;
  });
  return { steps, lanes, width: Math.max(...steps.map(s => s.x)) + box.width + box.gapX, height: top - lane.gap / 4 };
}

// curve runs along a row of one of its ends, or between rows if steps are in the way.
function curve(from, to, steps) {
  const [x1, y1, x2, y2] = [from.x + box.width, from.y + box.height / 2, to.x, to.y + box.height / 2];
  const bend = (x, before, after) => `C${x + box.gapX / 2} ${before} ${x + box.gapX / 2} ${after} ${x + box.gapX} ${after}`;
  if (x2 - x1 === box.gapX) return `M${x1} ${y1}${bend(x1, y1, y2)}`;
  const clear = end => !steps.some(s => s.y === end.y && s.x > from.x && s.x < to.x);
  const free = (y2 > y1 ? [to, from] : [from, to]).find(clear);
  const y = free ? free.y + box.height / 2 : from.y + box.height + box.gapY / 2;
  return `M${x1} ${y1}${bend(x1, y1, y)}H${x2 - box.gapX}${bend(x2 - box.gapX, y, y2)}`;
}

// detour goes round by the gaps between lanes, and the left margin.
function detour(from, to, turn) {
  const shift = (turn % 3 - 1) * 5;
  const under = from.lane.top + from.lane.height + lane.gap / 2 + shift;
  const approach = to.source ? '' : `V${to.lane.top + lane.heading - box.gapY / 3}H${to.x - box.gapX / 2}`;
  return `M${from.x + box.width} ${from.y + box.height / 2}h${box.gapX / 2 + shift}V${under}H${lane.margin / 2 + shift}${approach}V${to.y + box.height / 2}H${to.x}`;
}

function links(steps, rates) {
  let detours = 0;
  const link = (kind, from, to) => {
    const direct = kind !== 'repartition' && from.lane === to.lane && from.x < to.x;
    const flowing = kind !== 'lookup' && rates[from.index] > 0 && rates[to.index] > 0 ? 'flowing' : '';
    return [
      svg('path', { class: `link ${kind} ${flowing}`, d: direct ? curve(from, to, steps) : detour(from, to, ++detours) }),
      kind !== 'lookup' && svg('path', { class: `link ${flowing}`, d: `M${to.x - 6} ${to.y + box.height / 2 - 4}l5 4l-5 4` }),
    ];
  };
  return steps.map(step => [
    step.reads.filter(i => i !== step.index && !step.inputs.includes(i)).map(i => link('lookup', steps[i], step)),
    step.inputs.map(i => link('', steps[i], step)),
    step.writer !== undefined && link('repartition', steps[step.writer], step),
  ]);
}

// fates gives a step's dead letters and drops apart. Steps that share a label share their counts.
function fates(model, step) {
  const bound = stepsOf(model, step.label).length > 1 ? '≤ ' : '';
  return [[true, 'dead-lettered'], [false, 'dropped']].flatMap(([dead, fate]) => {
    const total = sum(model.drops.filter(d => d.step === step.label && d.deadLettered === dead), d => d.count);
    return total > 0 ? el('span', { class: dead ? 'warn' : 'faint' }, `${bound}${count(total)} ${fate}`) : [];
  });
}

function card(model, step, style, origin) {
  const [heading, detail] = stepName(step);
  const kind = step.stores.length > 0 ? 'stateful' : step.topics.length > 0 ? 'topic' : '';
  const title = [step.label, heading, step.site, ...step.stores.map(store => `store ${store}`)].join('\n');
  const [first, second] = fates(model, step);
  return el('div', { class: `step ${kind}`, title, style },
    el('b', {}, el('bdi', {}, heading)),
    el('div', { class: 'line' }, el('span', { class: 'faint' }, detail, origin), second),
    el('div', { class: 'line' }, el('span', {}, `${count(model.stepRates[step.index])}/s`), first));
}

function laneHeading(model, { global, group }) {
  const tasks = model.partitions.get(group);
  if (global) return [el('b', {}, group), ' · global table'];
  return tasks ? [el('b', {}, plural(tasks, 'task')), ` · ${group}_0${tasks > 1 ? ` to _${tasks - 1}` : ''}`] : ['Sub-topology ', el('b', {}, group)];
}

// list has no links, so each step names those that feed it.
function list(model, steps, lanes) {
  const origin = step => step.inputs.length > 0 && `, after ${step.inputs.map(i => stepName(steps[i])[0]).join(' and ')}`;
  return lanes.map(area => el('div', { class: 'lane listed' },
    el('div', {}, laneHeading(model, area.first)), area.steps.map(step => card(model, step, '', origin(step)))));
}

export function topology(model) {
  const { steps, lanes, width, height } = layOut(model.topology);
  if (narrow.matches) return list(model, steps, lanes);
  return el('div', { class: 'canvas', style: `width:${width}px;height:${height}px` },
    lanes.map(area => el('div', { class: 'lane', style: `left:${lane.margin}px;top:${area.top}px;height:${area.height}px` }, laneHeading(model, area.first))),
    svg('svg', { width, height, 'aria-hidden': true }, links(steps, model.stepRates)),
    steps.map(step => card(model, step, `left:${step.x}px;top:${step.y}px;width:${box.width}px;height:${box.height}px`)));
}
