// Logins looks through made-up login attempts for three failures in a row and then a
// success, within ten minutes. It prints the user, both times and the address of each.
//
//	logins [-brokers HOST:PORT]
//
// With no -brokers it starts an embedded broker.
package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

const partitions = 4

type (
	attemptRecord = streams.Record[string, attempt]
	alertRecord   = streams.Record[string, alert]
)

func attemptAt(minute int, server, user, address string, success bool) attemptRecord {
	return attemptRecord{
		Key: server, Value: attempt{User: user, Address: address, Success: success},
		Time: time.Date(2024, time.March, 14, 9, minute, 0, 0, time.UTC),
	}
}

// sample has each server's attempts in turn, so a user's success can be read before the failures.
var sample = []attemptRecord{
	attemptAt(4, "web-1", "ada", "203.0.113.9", true),
	attemptAt(6, "web-1", "bob", "192.0.2.4", true), // It follows only two failures.
	attemptAt(21, "web-1", "dee", "198.51.100.7", false),
	attemptAt(25, "web-1", "cyd", "192.0.2.8", true), // It comes too long after the failures.

	attemptAt(1, "web-2", "ada", "203.0.113.9", false),
	attemptAt(3, "web-2", "ada", "203.0.113.9", false),
	attemptAt(5, "web-2", "bob", "192.0.2.4", false),
	attemptAt(11, "web-2", "cyd", "192.0.2.8", false),
	attemptAt(20, "web-2", "dee", "198.51.100.7", false),
	attemptAt(24, "web-2", "dee", "198.51.100.7", true),

	attemptAt(2, "web-3", "ada", "203.0.113.9", false),
	attemptAt(4, "web-3", "bob", "192.0.2.4", false),
	attemptAt(10, "web-3", "cyd", "192.0.2.8", false),
	attemptAt(12, "web-3", "cyd", "192.0.2.8", false),
	attemptAt(22, "web-3", "dee", "198.51.100.7", false),
	attemptAt(23, "web-3", "dee", "198.51.100.7", false), // Of her four failures, the last three match.
}

func run(ctx context.Context, args []string, out, progress io.Writer) error {
	brokers, err := parseBrokers(args)
	if err != nil {
		return err
	}
	box, err := startSandbox(ctx, brokers, progress)
	if err != nil {
		return err
	}
	defer closeSandbox(box, progress)
	alerts, err := check(ctx, box, sample, progress)
	if err != nil {
		return err
	}
	_, err = io.WriteString(out, describe(alerts))
	return err
}

// check loads attempts as a backlog, and returns the alerts that they raise.
func check(ctx context.Context, box *testutil.Sandbox, attempts []attemptRecord, progress io.Writer) (alerts []alertRecord, err error) {
	t := newTopics(box.ID())
	topology, err := newTopology(t)
	if err != nil {
		return nil, err
	}
	if err := box.CreateTopics(ctx, partitions, t.attempts.Name(), t.alerts.Name()); err != nil {
		return nil, err
	}
	if err := box.Send(ctx, t.attempts, attempts...); err != nil {
		return nil, err
	}
	if _, err := runToEnd(ctx, box, topology, progress); err != nil {
		return nil, err
	}
	err = box.Read(ctx, t.alerts, func(a alertRecord) { alerts = append(alerts, a) })
	return alerts, err
}

func describe(alerts []alertRecord) string {
	var lines []string
	for _, a := range alerts {
		since, until := a.Value.Since.Format("15:04"), a.Time.Format("15:04")
		lines = append(lines, fmt.Sprintf("%s\t%s\t%s\t%s\n", a.Key, since, until, a.Value.Address))
	}
	slices.Sort(lines)
	return strings.Join(lines, "")
}
