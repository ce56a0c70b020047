package schemareg

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

func TestAReferenceStaysInItsParentsContext(t *testing.T) {
	for _, c := range [][3]string{
		{"a-value", "party", "party"},
		{":.teamb:a-value", "party", ":.teamb:party"},
		{":.teamb:a:b", "party", ":.teamb:party"},
		{":.teamb:a-value", ":.teamc:party", ":.teamc:party"},
		{":.teamb:a-value", ":.:party", ":.:party"},
	} {
		if got := Beside(c[0], c[1]); got != c[2] {
			t.Errorf("Beside(%q, %q) = %q, want %q", c[0], c[1], got, c[2])
		}
	}
}

func TestASubjectStaysOneSegmentOfThePath(t *testing.T) {
	paths := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { paths <- r.RequestURI }))
	defer server.Close()
	client, err := NewClient(Config{URLs: []string{server.URL}, Timeout: time.Minute, CacheSize: 1})
	if err != nil {
		t.Fatal(err)
	}
	for subject, want := range map[string]string{"..": "%2E%2E", "a/../b?c": "a%2F..%2Fb%3Fc"} {
		_, _ = client.conn.latest(t.Context(), subject) // The empty answer is of no interest.
		if got := <-paths; got != "/subjects/"+want+"/versions/latest" {
			t.Errorf("the subject %q is asked for as %s", subject, got)
		}
	}
}
