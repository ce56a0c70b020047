// Package lifecycle decides what happens to a task on one instance, from its
// assignment until its stores are closed.
//
// It is a pure state machine: [Step] takes a [State] and an [Event], and returns the
// next state and the [Actions] to take. It does no I/O, reads no clock and starts no
// goroutine. Package runtime keeps each task's state under one lock and carries out
// the actions, and package worker reports the events of processing and of commits.
// Nothing else may call it.
//
// Whenever a piece of work has ended, the machine looks at the latest assignment.
// That moment is drawn as (next). It is the only one at which a task is released.
//
//	Created ─► (next) ──── standby or warm-up ───► Standby ─────────────────► (next)
//	             │ └────── not assigned ─────────► ClosingStores ─► Closed
//	             │ active                                └─ assigned again ─► (next)
//	             ▼
//	   ┌──► Recovering ─── membership has ended ─► Fenced ──────────────────► (next)
//	   │         │ recovered
//	   │         ▼
//	   │      Running ──── revoked, or must stop ─► ClosingClean
//	   │         │ a commit failed,                   │      │ the last commit has passed
//	   │         ▼ or a replay is needed              │      │
//	   │    ClosingDirty ◄── a commit failed ─────────┘      │
//	   │         │ no commit is in flight                    │
//	   │         ▼                                           │
//	   └──── (closed) ◄──────────────────────────────────────┘
//	  still      ├──────── the assignment has changed ──────────────────────► (next)
//	  assigned   ├──────── damaged files ────────► Wiping ──────────────────► (next)
//	             └──────── any other error ──────► Failed ──────────────────► (next)
//
// An error in Standby or Recovering leads to Wiping or Failed in the same way.
//
// Exactly-once rests on three invariants, which the property tests check:
//
//   - A task is never released, nor are its stores touched by anyone but its worker,
//     while a commit of it is in flight.
//   - Work is committed only in the membership epoch in which the task was recovered.
//   - After a failed commit, nothing more is committed until the task has been
//     recovered from Kafka again.
package lifecycle
