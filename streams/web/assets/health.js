// Says how the group is, in the header and the notices.

import { el, pill } from './dom.js';
import { duration, some } from './format.js';

const names = instances => some(instances.map(i => i.name));

export function health(model) {
  const any = test => model.reporting.some(i => test(i.report, i));
  const all = test => model.reporting.every(i => test(i.report));
  const silent = model.instances.filter(i => !i.report);
  const successor = model.reporting.map(i => i.report.operations.cutover?.fencedBy).find(Boolean);
  if (successor) return pill('warn', `Replaced by ${successor}`);
  if (any(r => r.state === 'failed')) return pill('bad', 'Failed');
  if (model.cutOff.length > 0) return pill('bad', model.outage ? 'Kafka is out of reach' : `Kafka is out of reach of ${names(model.cutOff)}`);
  if (any(r => r.stalls.length > 0)) return pill('bad', 'Stalled');
  if (any(r => r.unreadable)) return pill('bad', 'A partition cannot be read');
  if (any((_, i) => i.failureRate > 0)) return pill('bad', 'Commits are failing');
  if (all(r => r.operations.bound?.drained)) return pill('good', 'Finished');
  if (silent.length > 0) return pill('bad', `No report from ${names(silent)}`);
  if (any(r => r.operations.sinks.some(s => s.failing > 0))) return pill('bad', 'A sink is failing');
  if (any(r => r.operations.outboxes.some(o => o.failing))) return pill('bad', 'An outbox is failing');
  if (all(r => ['stopping', 'stopped'].includes(r.state))) return pill('warn', 'Stopped');
  if (all(r => ['created', 'starting'].includes(r.state))) return pill('warn', 'Starting');
  if (model.problem) return pill('warn', 'Partly unknown');
  if (any(r => r.operations.cutover?.step)) return pill('warn', 'Cutting over');
  if (any(r => r.paused)) return pill('warn', 'Paused');
  if (any(r => r.state === 'restoring')) return pill('warn', 'Restoring');
  if (model.running < model.taskCount) return pill('warn', 'Tasks are moving');
  return any(r => r.operations.shadow?.muted) ? pill('warn', 'Running, muted') : pill('good', 'Running');
}

// outage is the sentence that stays in view while instances cannot reach Kafka.
export function outage(model) {
  if (model.cutOff.length === 0) return undefined;
  const lasted = duration(Math.min(...model.cutOff.map(({ report }) => report.at - report.unreachableSince)));
  return model.outage
    ? `No broker has answered for ${lasted}, so nothing is committed. The figures are from before that.`
    : `No broker has answered ${names(model.cutOff)} for ${lasted}. The tasks move to instances that can reach Kafka.`;
}

function unlisted(model) {
  if (model.outage) return 'Only this instance is shown, as it is Kafka that lists the others.';
  if (['stopped', 'failed'].includes(model.reporting[0].report.state)) return 'Only this instance is shown, as it no longer runs.';
  return `Only this instance is shown: ${model.problem}.`;
}

export function notices(model) {
  const texts = model.instances.flatMap(i => [
    i.problem && `The numbers leave out ${i.name}: ${i.problem}.`,
    i.report && !i.sameTopology && `${i.name} runs another topology, so the drawing and the watermarks leave it out.`,
    i.report?.unreadable && !i.cutOff && `On ${i.name}, ${i.report.unreadable}.`,
    ...(i.report?.stalls ?? []).map(stall => `${i.name} has stalled: ${stall}.`),
  ]);
  return [model.problem && unlisted(model), ...texts].filter(Boolean).slice(0, 10).map(text => el('p', { class: 'notice' }, text));
}
