package provision

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.uber.org/zap"
)

// Verdict says whether a change may be deployed.
type Verdict string

// The verdicts.
const (
	Safe   Verdict = "safe"
	Unsafe Verdict = "unsafe"
	// Accepted is unsafe, and named by the user.
	Accepted Verdict = "accepted"
)

// Change is one difference between a topology and the deployed one.
type Change struct {
	// Name is a changeKind, a colon, and the name of a store or repartition topic.
	Name    string
	Verdict Verdict
	Detail  string
}

type changeKind string

const (
	added             changeKind = "added"
	removed           changeKind = "removed"
	returned          changeKind = "returned"
	kindChanged       changeKind = "kind"
	windowChanged     changeKind = "window"
	keyChanged        changeKind = "key"
	valueChanged      changeKind = "value"
	inputChanged      changeKind = "input"
	changelogChanged  changeKind = "changelog"
	partitionsChanged changeKind = "partitions"
	dropped           changeKind = "dropped"
	// A cut-over refuses these two. Their part is an application's id.
	redriven changeKind = "redriven"
	failed   changeKind = "failed"
)

func (k changeKind) of(part string) string { return string(k) + ":" + part }

// RedrivenIn names the risk that a shadow lacks the records that an application has redriven.
func RedrivenIn(app string) string { return redriven.of(app) }

// FailedIn names the loss of the records that have failed in a muted shadow.
func FailedIn(shadow string) string { return failed.of(shadow) }

// CheckChangeName refuses text that cannot name an unsafe change.
func CheckChangeName(name string) error {
	kinds := []changeKind{
		removed, returned, kindChanged, windowChanged, keyChanged, valueChanged, inputChanged, changelogChanged, partitionsChanged, dropped,
		redriven, failed,
	}
	if kind, part, _ := strings.Cut(name, ":"); part == "" || !slices.Contains(kinds, changeKind(kind)) {
		return fmt.Errorf("%q names no unsafe change: "+
			"use one of %v, a colon and the store or repartition topic, as in \"removed:counts\"", name, kinds)
	}
	return nil
}

func (r *review) accepts(kind changeKind, part string) bool {
	return slices.Contains(r.accepted, kind.of(part))
}

func (r *review) safe(kind changeKind, part, format string, args ...any) {
	r.changes = append(r.changes, Change{Name: kind.of(part), Verdict: Safe, Detail: fmt.Sprintf(format, args...)})
}

func (r *review) unsafe(kind changeKind, part, format string, args ...any) {
	change := Change{Name: kind.of(part), Verdict: Unsafe, Detail: fmt.Sprintf(format, args...)}
	if r.accepts(kind, part) {
		change.Verdict = Accepted
	}
	r.changes = append(r.changes, change)
}

func (r *review) refusal() error {
	var errs []error
	for _, change := range r.changes {
		if change.Verdict == Unsafe {
			errs = append(errs, fmt.Errorf("%s: undo the change, reset the application, "+
				"or deploy it anyway with streams.AcceptChanges(%q)", change.Detail, change.Name))
		}
	}
	return errors.Join(errs...)
}

func (r *review) log(logger *zap.Logger) {
	for _, change := range r.changes {
		level := zap.InfoLevel
		if change.Verdict != Safe || r.rollback {
			level = zap.WarnLevel
		}
		logger.Log(level, "the topology differs from the deployed one", zap.String("change", change.Name),
			zap.String("verdict", string(change.Verdict)), zap.String("detail", change.Detail))
	}
}
