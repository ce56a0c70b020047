package main

import (
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

type topics struct {
	lines  streams.Topic[string, string]
	counts streams.Topic[string, int64]
}

func newTopics(prefix string) topics {
	return topics{
		lines:  streams.NewTopic(prefix+"-lines", serde.String(), serde.String()),
		counts: streams.NewTopic(prefix+"-counts", serde.String(), serde.Int64()),
	}
}

func newTopology(t topics) (*streams.Topology, error) {
	b := streams.NewBuilder()
	b.Stream(t.lines).
		FlatMapValues(words).
		GroupBy(func(_, word string) string { return word }).
		Count("word-counts").
		ToStream().To(t.counts)
	return b.Build()
}

// words returns the runs of letters, marks and digits in a line, lower-cased. An
// accent is the same whether it is part of its letter or follows it.
func words(line string) []string {
	return strings.FieldsFunc(strings.ToLower(norm.NFC.String(line)), separates)
}

func separates(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsMark(r) && !unicode.IsDigit(r) }
