package snapshots

import (
	"context"
	"encoding/json/v2"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
	"github.com/millrace/millrace/streams/cli"
)

func TestTheCommandsListAndVerify(t *testing.T) {
	skipOnKafka(t)
	s := newSite(t, 1)
	s.countAndSnapshot(counts{"a": 1}, "a")
	const url = "s3://name/prefix?token=secret"
	opener := cli.Buckets(func(_ context.Context, location string) (*streams.Bucket, error) {
		apptest.Equal(t, location, url)
		return s.bucket, nil
	})
	execute := func(option cli.Option, args ...string) (string, error) {
		return s.Execute(cli.Command(s.ID, s.topology, option), append(args, "--brokers", strings.Join(s.Brokers, ","))...)
	}
	wantOutput := func(out string, part string) {
		t.Helper()
		if !strings.Contains(out, part) || strings.Contains(out, "secret") {
			t.Errorf("want %q, and no secret, in:\n%s", part, out)
		}
	}

	out, err := execute(opener, "snapshot", "list", "--snapshots", url, "--json")
	var listed struct {
		Snapshots []admin.Snapshot `json:"snapshots"`
	}
	apptest.Must(t, err, json.Unmarshal([]byte(out), &listed))
	apptest.Equal(t, listed.Snapshots, s.list())
	out, err = execute(opener, "snapshot", "verify", "--snapshots", url)
	apptest.Must(t, err)
	wantOutput(out, "sound")

	s.damage(s.objects("parts/"))
	out, err = execute(opener, "snapshot", "verify", "--snapshots", url)
	apptest.WantError(t, err, "snapshots are damaged")
	wantOutput(out, "is damaged")

	out, err = execute(cli.Option{}, "snapshot", "list", "--snapshots", t.TempDir())
	apptest.Must(t, err)
	wantOutput(out, "has no snapshots")
	out, _ = execute(cli.Option{}, "snapshot", "list", "--snapshots", url)
	wantOutput(out, "cli.Buckets(bucket.Open)")
	_, err = execute(cli.Option{}, "snapshot", "list")
	apptest.WantError(t, err, "--snapshots")
}
