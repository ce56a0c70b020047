package testutil_test

import (
	"fmt"
	"strings"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

func ExampleDriver() {
	lines := streams.NewTopic("lines", serde.String(), serde.String())
	counts := streams.NewTopic("counts", serde.String(), serde.Int64())
	b := streams.NewBuilder()
	b.Stream(lines).FlatMapValues(strings.Fields).GroupBy(func(_, word string) string { return word }).Count("words").ToStream().To(counts)
	topology, err := b.Build()
	if err != nil {
		panic(err)
	}

	d := testutil.NewDriver(nil, topology) // In a test, pass its *testing.T.
	defer d.Close()

	d.Pipe(lines, "", "to be or not to be")
	for _, r := range d.Read(counts) {
		fmt.Print(r.Key, "=", r.Value, " ")
	}
	// Output: to=1 be=1 or=1 not=1 to=2 be=2
}

func ExampleDriver_Restart() {
	lines := streams.NewTopic("lines", serde.String(), serde.String())
	counts := streams.NewTopic("counts", serde.String(), serde.Int64())
	b := streams.NewBuilder()
	b.Stream(lines).FlatMapValues(strings.Fields).GroupBy(func(_, word string) string { return word }).Count("words").ToStream().To(counts)
	topology, err := b.Build()
	if err != nil {
		panic(err)
	}

	d := testutil.NewDriver(nil, topology, testutil.Partitions(4))
	defer d.Close()

	d.Pipe(lines, "", "to be")
	d.Restart()
	d.Pipe(lines, "", "or not to be")
	fmt.Println(d.Contents[string, int64]("words"))
	// Output: map[be:2 not:1 or:1 to:2]
}

func ExampleCommitEvery() {
	lines := streams.NewTopic("lines", serde.String(), serde.String())
	counts := streams.NewTopic("counts", serde.String(), serde.Int64())
	b := streams.NewBuilder()
	b.Stream(lines).FlatMapValues(strings.Fields).GroupBy(func(_, word string) string { return word }).Count("words").ToStream().To(counts)
	topology, err := b.Build()
	if err != nil {
		panic(err)
	}

	d := testutil.NewDriver(nil, topology, testutil.CommitEvery(1000))
	defer d.Close()

	d.Pipe(lines, "", "to be or not to be")
	d.Commit()
	for _, r := range d.Read(counts) {
		fmt.Print(r.Key, "=", r.Value, " ")
	}
	// Output: or=1 not=1 to=2 be=2
}
