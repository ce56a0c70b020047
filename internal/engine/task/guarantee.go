package task

// AtLeastOnce reports whether a crash can keep part of a commit: all of its output, any prefix
// of each changelog, and none of its offsets and numbers.
func (s *Step) AtLeastOnce() bool { return s.task.config.AtLeastOnce }
