package savepoints

import (
	"context"
	"encoding/json/v2"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/millrace/millrace/internal/storage/objectstore/flaky"
	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
	"github.com/millrace/millrace/streams/cli"
	"github.com/millrace/millrace/streams/metrics"
)

func TestAScheduleInABucketKeepsTheLatest(t *testing.T) {
	s := newSite(t)
	bucket := newBucket(t, flaky.Faults{})
	stop, in := s.feed(), s.Start(s.plain())
	in.Runs(tasks)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var made []admin.ListedSavepoint
	apptest.Must(t, admin.ScheduleSavepoints(ctx, s.app(), "hourly", admin.ScheduleOptions{
		Interval: time.Second, Retention: time.Nanosecond, Bucket: bucket,
		Done: func(listed admin.ListedSavepoint, err error) {
			apptest.Must(t, err)
			made = append(made, listed)
			if len(made) == 2 {
				cancel()
			}
		},
	}))
	stop()
	listed, err := admin.ListSavepoints(t.Context(), "hourly", admin.SavepointOptions{Bucket: bucket})
	apptest.Must(t, err)
	apptest.Equal(t, listed, made[1:])
	s.wantConsistent("hourly/"+listed[0].Name, bucket)

	created := listed[0].Savepoint.Created
	in.Until("the instance to hear of it", func() bool { return in.Status().Savepoints.Last.Equal(created) })
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.NewCollector(in.App))
	families, err := registry.Gather()
	apptest.Must(t, err)
	gauges := map[string]float64{}
	for _, family := range families {
		gauges[family.GetName()] = family.GetMetric()[0].GetGauge().GetValue()
	}
	apptest.Equal(t, gauges["millrace_savepoint_last_timestamp_seconds"], float64(created.UnixMilli())/1000)
}

func TestTheCommandsPutAnApplicationBackToATime(t *testing.T) {
	s := newSite(t)
	dir, bucket := t.TempDir(), newBucket(t, flaky.Faults{})
	run := func(args ...string) (string, error) {
		open := cli.Buckets(func(context.Context, string) (*streams.Bucket, error) { return bucket, nil })
		args = append(args, "--brokers", strings.Join(s.Brokers, ","), "--state-dir", t.TempDir())
		return s.Execute(cli.Command(s.ID, s.plain(), open), args...)
	}
	must := func(args ...string) string {
		t.Helper()
		out, err := run(args...)
		apptest.Must(t, err)
		return out
	}
	s.Send("a", "a")
	in := s.Start(s.plain())
	s.wantAllCounted(in)
	_, err := run("savepoint", "create", filepath.Join(dir, "first"))
	apptest.WantError(t, err, "is running", "live savepoint")
	var first admin.SavepointInfo
	apptest.Must(t, json.Unmarshal([]byte(must("savepoint", "create", "--live", "--json", filepath.Join(dir, "first"))), &first))
	s.Send("a")
	s.wantAllCounted(in)
	wantText(t, must("savepoint", "create", "--live", filepath.Join(dir, "second")), "taken live")
	wantText(t, must("status"), "The last live savepoint", "second")
	wantText(t, must("savepoint", "list", dir), "first", "second", "live")
	var listed struct {
		Savepoints []admin.ListedSavepoint `json:"savepoints"`
	}
	apptest.Must(t, json.Unmarshal([]byte(must("savepoint", "list", "--json", dir)), &listed))
	apptest.Equal(t, len(listed.Savepoints), 2)
	must("savepoint", "create", "--live", "test://bucket")
	wantText(t, must("state", "get", "test://bucket", "counts", "a"), `"value":3`)
	in.Stop()

	wantText(t, must("savepoint", "restore", "--dry-run", "--at", time.Now().Format("15:04"), dir), "second")
	_, err = run("savepoint", "restore", "--at", "2020-01-01T03:00Z", dir)
	apptest.WantError(t, err, "give a later time")
	_, err = run("savepoint", "restore", "--at", "", dir)
	apptest.WantError(t, err, "--at is")
	_, err = run("savepoint", "schedule", "--interval", "0s", dir)
	apptest.WantError(t, err, "whole seconds")
	wantText(t, must("savepoint", "restore", "--yes", "--at", first.Created.Format("2006-01-02T15:04:05.000Z"), dir), "first", "restored")
	apptest.Equal(t, s.Committed(s.In, 0)+s.Committed(s.In, 1), 2)
}
