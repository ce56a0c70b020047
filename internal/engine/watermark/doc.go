// Package watermark works out how far event time has come on the paths into a step. It does
// no I/O and reads no clock. Package task and the two shells call it.
//
// A watermark of t says that no record older than t is still to come, apart from the
// disorder that the application's input has itself.
//
// Watermarks cross internal topics without any record of their own. Each task commits, in the
// metadata of its offsets, the time of its inputs and of the oldest result that it holds. A shell
// polls those offsets, and after them the end offsets of the topics. Whatever a writer had sent
// when it committed is then before those ends. So once a reader has passed the end that a poll
// saw, the times which that poll saw are true for it.
//
//	shell:  committed offsets, end offsets ─▶ [Resolver] ─▶ [Snapshot] ─▶ [Exchange]
//	task:   [Exchange] ─▶ a [Queue] for each input ─▶ clocks, and the merging of inputs
//
// The same poll shows whether a writer has anything left to read. Idleness is thus observed and
// never claimed: a task that has crashed with input waiting holds time back, and one with no
// input does not.
package watermark
