// Says why windows are not closing: for each step that acts on event time, the task that is furthest behind.

import { el, stepLabel, table, who } from './dom.js';
import { count, duration, time, unknown } from './format.js';
import { groupBy, sum } from './model.js';
import { taskName } from './names.js';

// A task that holds results matters most, and one that has had no record has no window to close.
const urgency = clock => clock.pending > 0 ? 0 : clock.latest >= 0 ? 1 : 2;

// waitsFor puts the task's own reasons first, since no watermark moves while it takes no records.
function waitsFor({ task, waitsFor }) {
  const { report, cutOff } = task.instance;
  if (cutOff) return 'Kafka to come back';
  if (report.paused) return 'its instance to be resumed';
  if (report.stalls.some(stall => stall.startsWith(`task ${taskName(task)} `))) return 'a function that has not returned';
  const transaction = task.heldBy.find(holder => holder.startsWith('an open transaction'));
  if (transaction) return `the end of ${transaction}`;
  return [waitsFor, task.inputLag > 0 && el('div', { class: 'faint' }, `Its task has a lag of ${count(task.inputLag)}.`)];
}

export function watermarks(model) {
  const clocks = model.active.filter(t => t.instance.sameTopology).flatMap(task => task.clocks.map(clock => ({ ...clock, task })));
  const rows = [...groupBy(clocks, c => c.step).values()].map(all => ({
    ...all.toSorted((a, b) => urgency(a) - urgency(b) || a.time - b.time)[0],
    newest: Math.max(...all.map(c => c.latest)),
    held: sum(all, c => c.pending),
  })).sort((a, b) => a.step - b.step);
  return rows.length === 0 ? [] : table([
    ['Step', c => stepLabel(model.topology.steps[c.step])],
    ['Watermark', c => c.time < 0 ? 'none yet' : time(c.time), 'nowrap'],
    ['Slowest task', c => [taskName(c.task), el('div', {}, who(c.task.instance))]],
    ['Waits for', waitsFor],
    ['Behind newest record', c => c.time < 0 ? unknown : duration(c.newest - c.time), 'number'],
    ['Results held', c => count(c.held), 'number'],
  ], rows, '');
}
