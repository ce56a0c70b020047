package main

import (
	"time"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

const (
	// bound is how soon after the first failure a success is suspect.
	bound = 10 * time.Minute
	// grace is how far out of order one server's attempts may be.
	grace = time.Minute
	// idleTimeout releases the last attempts, which no later one will. A service would leave it out, or
	// make it longer than the bound, since it also times out the partial matches.
	idleTimeout = time.Second
)

type attempt struct {
	User    string
	Address string
	Success bool
}

type alert struct {
	// Since is the time of the first of the three failures.
	Since time.Time
	// Address is the one from which the login succeeded.
	Address string
}

type topics struct {
	// attempts is keyed by the server that took each, so one user's are in several partitions. alerts is keyed by user.
	attempts streams.Topic[string, attempt]
	alerts   streams.Topic[string, alert]
}

func newTopics(prefix string) topics {
	return topics{
		attempts: streams.NewTopic(prefix+"-attempts", serde.String(), serde.JSON[attempt]()),
		alerts:   streams.NewTopic(prefix+"-alerts", serde.String(), serde.JSON[alert]()),
	}
}

func newTopology(t topics) (*streams.Topology, error) {
	guessed := streams.NewPattern("failure", func(a attempt) bool { return !a.Success }).RepeatInARow(3, 3).
		Next("success", func(a attempt) bool { return a.Success }).
		Within(bound)

	b := streams.NewBuilder()
	byUser := b.Stream(t.attempts).
		SelectKey(func(_ string, a attempt) string { return a.User }).
		InOrder("by-user", grace, streams.IdleTimeout(idleTimeout))
	streams.FindPattern(byUser, "guessed", guessed).Complete.
		MapValues(func(m streams.Match[attempt]) alert {
			return alert{Since: m.Records[0].Time, Address: m.Values("success")[0].Address}
		}).
		To(t.alerts)
	return b.Build()
}
