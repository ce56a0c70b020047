package web

import (
	"testing"

	"github.com/millrace/millrace/internal/kafka/group"
	"github.com/millrace/millrace/internal/runtime"
)

func TestAnotherHostsLoopbackIsNeverDialled(t *testing.T) {
	for _, c := range []struct {
		address, theirs, ours string
		refused               bool
	}{
		{"http://127.0.0.1:8080", "/192.0.2.2", "/192.0.2.1", true},
		{"http://localhost:8080", "/192.0.2.2", "/127.0.0.1", true},
		{"http://[::1]", "/192.0.2.2", "/192.0.2.1", true},
		{"http://127.0.0.1:8080", "/192.0.2.1", "/192.0.2.1", false},
		{"http://127.0.0.1:8080", "127.0.0.1:50001", "/0:0:0:0:0:0:0:1", false},
		{"http://192.0.2.2:8080", "/192.0.2.2", "/192.0.2.1", false},
	} {
		peer, self := runtime.Peer{Described: group.Described{Host: c.theirs}}, runtime.Peer{
			Described: group.Described{Host: c.ours}, Self: true,
		}
		if got := leadsElsewhere(c.address, peer, []runtime.Peer{peer, self}); got != c.refused {
			t.Errorf("%+v gave %v", c, got)
		}
	}
}
