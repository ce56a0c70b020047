// Turns successive overviews of the group into totals and rates.

import { taskName } from './names.js';

const rateSpan = 4000;
const trendPoints = 60;
const hues = 6;

// past holds each instance's recent reports, by name.
let past = new Map();
const trends = { rate: [], lag: [] };

export const sum = (items, value) => items.reduce((total, item) => total + (value(item) || 0), 0);

// knownSum is NaN while no item has a value.
const knownSum = (items, value) => items.some(item => Number.isFinite(value(item))) ? sum(items, value) : NaN;

export function groupBy(items, key) {
  const groups = new Map();
  for (const item of items) {
    if (!groups.has(key(item))) groups.set(key(item), []);
    groups.get(key(item)).push(item);
  }
  return groups;
}

function remember(earlier, report) {
  const last = earlier.at(-1);
  // A count that has gone back means a restart.
  const kept = last && report.processed >= last.processed && report.at > last.at ? earlier : [];
  return [...kept.filter(r => r === last || report.at - r.at <= rateSpan), report];
}

// rateOf is NaN until there are two reports to compare.
function rateOf(reports, read) {
  const [first, last] = [reports[0], reports.at(-1)];
  const growth = read(last) - read(first);
  return growth >= 0 ? growth * 1000 / (last.at - first.at) : NaN;
}

function describe(member, index, digest) {
  const instance = { ...member, hue: `--hue: var(--hue${index % hues})`, tasks: [] };
  if (!member.report) return instance;
  instance.cutOff = member.report.unreachableSince > 0;
  const reports = past.get(member.name);
  const rate = read => rateOf(reports, read);
  const processed = new Map(reports.map(r => [r, new Map(r.tasks.map(t => [taskName(t), t.processed]))]));
  instance.tasks = member.report.tasks.map(task => ({ ...task, instance, rate: rate(r => processed.get(r).get(taskName(task))) }));
  instance.rate = rate(r => r.input);
  instance.commitRate = rate(r => r.commits + r.failures);
  instance.commitMsRate = rate(r => r.commitMs);
  instance.failureRate = rate(r => r.failures);
  instance.sameTopology = member.report.digest === digest;
  instance.stepRates = instance.sameTopology ? member.report.received.map((_, i) => rate(r => r.received[i])) : [];
  return instance;
}

export function update(overview) {
  past = new Map(overview.instances.filter(m => m.report).map(m => [m.name, remember(past.get(m.name) ?? [], m.report)]));
  const instances = overview.instances.map((member, i) => describe(member, i, overview.topology.digest));
  const reporting = instances.filter(i => i.report);
  const copies = instances.flatMap(i => i.tasks);
  const cutOff = reporting.filter(i => i.cutOff);
  const outage = cutOff.length > 0 && cutOff.length === reporting.length;
  // An instance that is cut off cannot know that another has been given its tasks.
  const taken = new Set(copies.filter(t => t.role === 'active' && !t.instance.cutOff).map(taskName));
  const active = copies.filter(t => t.role === 'active' && !(t.instance.cutOff && taken.has(taskName(t))));
  const partitions = new Map(Object.entries(overview.partitions));
  const drops = [...groupBy(reporting.flatMap(i => i.report.dropped), d => `${d.step}\n${d.reason}\n${d.deadLettered}`).values()]
    .map(same => ({ ...same[0], count: sum(same, d => d.count) }));
  const totals = { rate: knownSum(reporting, i => i.rate), lag: sum(active, t => t.inputLag) };
  for (const [name, points] of Object.entries(trends)) {
    if (!outage && Number.isFinite(totals[name]) && points.push(totals[name]) > trendPoints) points.shift();
  }
  return {
    ...overview, ...totals, trends, instances, reporting, copies, active, partitions, drops, cutOff, outage,
    running: new Set(active.filter(t => t.running && (outage || !t.instance.cutOff)).map(taskName)).size,
    taskCount: sum([...partitions.values()], n => n),
    stepRates: overview.topology.steps.map((_, i) => knownSum(reporting, instance => instance.stepRates[i])),
  };
}
