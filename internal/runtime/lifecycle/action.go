package lifecycle

// Actions is what the shell must do after a step. The task manager carries out
// Interrupt, Release and Stop; the goroutine that reported the event does the rest.
type Actions struct {
	// Interrupt ends the context of the supervisor's work.
	Interrupt bool
	// Release lets the group give the task to another instance.
	Release bool
	// Stop, if set, stops the instance with an error.
	Stop error

	// Warn says that a commit failed for a reason that may pass, which only a log shows.
	Warn bool
	// Replaying is the failure for which a write-through replay has been asked, for the log.
	Replaying error
	// Do is the next piece of work.
	Do Work
	// ResetBackoff comes before BackOff, which is the reason to wait before Do.
	ResetBackoff bool
	BackOff      error
}

// Work is one thing for a supervisor or a worker to do.
type Work int

// The supervisor's work.
const (
	// Nothing leaves the goroutine to carry on.
	Nothing Work = iota
	// Follow applies the changelogs until it is interrupted.
	Follow
	// Recover brings the stores to the committed offsets, and builds the task.
	Recover
	// Run hands the task to a worker, and waits until it comes back.
	Run
	// AwaitInterrupt waits for the assignment to change.
	AwaitInterrupt
	// Wipe closes the stores and deletes their files.
	Wipe
	// CloseStores closes the stores and keeps their files.
	CloseStores
	// Exit ends the supervisor.
	Exit

	// The worker's work follows.

	// Flush empties the task's caches into its output.
	Flush
	// Send seals the task's work, and adds it to the commit.
	Send
	// Apply makes the committed writes part of the stores.
	Apply
)

func (w Work) String() string {
	return [...]string{"Nothing", "Follow", "Recover", "Run", "AwaitInterrupt", "Wipe", "CloseStores", "Exit", "Flush", "Send", "Apply"}[w]
}
