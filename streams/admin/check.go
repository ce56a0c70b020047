package admin

import (
	"context"
	"slices"

	"github.com/millrace/millrace/internal/control/provision"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/runtime"
	"github.com/millrace/millrace/streams"
)

// Verdict says whether a change may be deployed.
type Verdict string

// The verdicts.
const (
	// Safe keeps all state readable.
	Safe = Verdict(provision.Safe)
	// Unsafe would orphan or misread state, and Run refuses it.
	Unsafe = Verdict(provision.Unsafe)
	// Accepted is unsafe, and named in [streams.AcceptChanges].
	Accepted = Verdict(provision.Accepted)
)

// Change is one difference between a topology and the deployed one.
type Change struct {
	// Name is what [streams.AcceptChanges] takes, such as "removed:counts".
	Name    string  `json:"name"`
	Verdict Verdict `json:"verdict"`
	// Detail is for people, and may change.
	Detail string `json:"detail"`
}

// CheckReport is the result of [Check].
type CheckReport struct {
	// Deployed is false if no topology has run under the id since the last reset.
	Deployed bool     `json:"deployed"`
	Changes  []Change `json:"changes"`
	// Problems stop Run and cannot be accepted, like a changelog that is lost or has
	// the wrong number of partitions. Each says its remedy.
	Problems []string `json:"problems"`
}

// OK reports whether Run would take the topology.
func (r CheckReport) OK() bool {
	return len(r.Problems) == 0 && !slices.ContainsFunc(r.Changes, func(c Change) bool { return c.Verdict == Unsafe })
}

// Check compares the application's topology with the deployed one, as Run does at
// its start. It changes nothing, and the deployed application may be running.
//
// It sees names, types and windows, and not what functions do: a new way to compute
// a key or an aggregate of the same type is for you to judge.
func Check(ctx context.Context, app *streams.App) (CheckReport, error) {
	var found provision.Report
	err := inspect(ctx, app, func(ctx context.Context, c *cluster.Cluster, config runtime.Config) (err error) {
		found, err = provision.Check(ctx, c, config.Application)
		return err
	})
	if err != nil {
		return CheckReport{}, err
	}
	report := CheckReport{Deployed: found.Deployed, Problems: found.Problems}
	for _, change := range found.Changes {
		report.Changes = append(report.Changes, Change{Name: change.Name, Verdict: Verdict(change.Verdict), Detail: change.Detail})
	}
	return report, nil
}
