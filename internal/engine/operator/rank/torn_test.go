package rank_test

import (
	"encoding/binary"
	"math/rand/v2"
	"testing"

	raw "github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/driver"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

// bareDriver can write to changelogs, which that of testutil cannot.
func bareDriver(t *testing.T, topo *streams.Topology) *driver.Driver {
	t.Helper()
	config := driver.Config{App: "test", Partitions: 1, Start: ms(0), CommitEvery: 1, MaxRecordBytes: 1 << 20}
	d, err := driver.New((*topology.Handle)(topo).Plan(), config)
	must(t, err)
	t.Cleanup(func() { must(t, d.Close()) })
	return d
}

func feed(t *testing.T, d *driver.Driver, changes []record) {
	t.Helper()
	for _, c := range changes {
		r := raw.Raw{Key: []byte(c.Key), Time: 1}
		if !c.NullValue {
			r.Value = binary.BigEndian.AppendUint64(nil, uint64(c.Value))
		}
		d.Append(input.Name(), 0, r)
	}
	must(t, d.Commit())
}

// Under at-least-once, a crash leaves some of a commit's writes in each changelog, and the commit's input comes again.
func TestAnyPartOfACommitHeals(t *testing.T) {
	b := streams.NewBuilder()
	b.Table("rows", input).TopN("top", 3, oneGroup, tens).ToStream().To(lists)
	topo := build(t, b)
	for seed := range uint64(60) {
		random, rows := rand.New(rand.NewPCG(seed, 0)), map[string]int64{}
		changes := func(count int) (drawn []record) {
			for range count {
				drawn = append(drawn, randomChange(random, 8, rows))
			}
			return drawn
		}
		before, torn := changes(15), changes(10)
		whole, d := bareDriver(t, topo), bareDriver(t, topo)
		feed(t, whole, append(before, torn...))
		feed(t, d, before)
		for _, changelog := range []string{"test-top-changelog", "test-top-index-changelog"} {
			for _, write := range whole.Written(changelog)[len(d.Written(changelog)):] {
				if random.IntN(2) == 0 {
					d.Append(changelog, 0, write.Raw)
				}
			}
		}
		must(t, d.Restart())
		feed(t, d, torn)
		for range 20 {
			want(t, lastList(t, d), sortRows(rows, 3, oneGroup)["all"])
			feed(t, d, changes(1))
		}
	}
}

func lastList(t *testing.T, d *driver.Driver) []ranked {
	t.Helper()
	results := d.Written(lists.Name())
	last := results[len(results)-1].Value
	if last == nil {
		return nil
	}
	list, err := serde.JSON[[]ranked]().Decode(serde.Context{}, last)
	must(t, err)
	return list
}
