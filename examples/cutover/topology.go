package main

import (
	"strings"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

// topics are shared by both releases, so their readers need not change.
type topics struct {
	// payments has the account as its key, and the cents as its value.
	payments streams.Topic[string, int64]
	// receipts has one record for each payment: the name of the release that took it.
	receipts streams.Topic[string, string]
	balances streams.Topic[string, int64]
}

func newTopics(prefix string) topics {
	return topics{
		payments: streams.NewTopic(prefix+"-payments", serde.String(), serde.Int64()),
		receipts: streams.NewTopic(prefix+"-receipts", serde.String(), serde.String()),
		balances: streams.NewTopic(prefix+"-balances", serde.String(), serde.Int64()),
	}
}

// release is what differs between two versions of the application.
type release struct {
	name string
	// account returns the account to which a payment's key belongs.
	account func(key string) string
	// tasks is how many share the balances.
	tasks int
}

var (
	// blue has a bug: it takes "ADA" for another account than "ada".
	blue = release{name: "blue", account: func(key string) string { return key }, tasks: 4}
	// green has the fix, and more tasks.
	green = release{name: "green", account: strings.ToLower, tasks: 6}
)

func (r release) topology(t topics) (*streams.Topology, error) {
	b := streams.NewBuilder()
	payments := b.Stream(t.payments)
	payments.MapValues(func(int64) string { return r.name }).To(t.receipts)
	payments.
		SelectKey(func(key string, _ int64) string { return r.account(key) }).
		Repartition("by-account", streams.Partitions(r.tasks)).
		GroupByKey().
		Reduce("balances", func(balance, cents int64) int64 { return balance + cents }).
		ToStream().To(t.balances)
	return b.Build()
}
