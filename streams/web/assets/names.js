// Gives each step, topic and task the one name that every panel uses.

export const taskName = task => `${task.group}_${task.partition}`;

// stepName is a heading and a detail: the topic or the user's name and the kind, or else the kind and the line of code.
export function stepName(step) {
  // The step that feeds a sink reads an internal topic, and goes by the sink's name.
  const name = step.kind === 'to-sink' ? step.name : step.topics.join(', ') || step.name;
  return name ? [name, step.kind] : [step.kind, step.site];
}

// stepsOf finds steps by the label under which drops are counted. Those of one kind on one line of code share it.
export const stepsOf = (model, label) => model.topology.steps.filter(step => step.label === label);

// topicsOf lists what a sub-topology reads.
export const topicsOf = (model, group) => model.topology.steps.filter(s => s.source && !s.global && s.group === group).flatMap(s => s.topics);

// topicName leaves the application's id off an internal topic, as the drawing does.
export function topicName(model, topic) {
  const internal = model.topology.steps.find(s => s.writer !== undefined && `${model.application}-${s.topics[0]}` === topic);
  return internal?.topics[0] ?? topic;
}
