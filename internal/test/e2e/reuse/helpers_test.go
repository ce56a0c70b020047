package reuse

import (
	"math/rand/v2"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/streams"
)

func build(s *apptest.Site, steps func(*streams.Builder), options ...streams.BuilderOption) *streams.Topology {
	s.T.Helper()
	b := streams.NewBuilder(options...)
	steps(b)
	topology, err := b.Build()
	apptest.Must(s.T, err)
	return topology
}

// letters returns bytes that compress a little.
func letters(random *rand.Rand, size int) []byte {
	data := make([]byte, size)
	for i := range data {
		data[i] = 'a' + byte(i/64%8) + byte(random.IntN(2))
	}
	return data
}
