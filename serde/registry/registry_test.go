package registry_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/serde/avro"
	"github.com/millrace/millrace/serde/registry"
	"github.com/millrace/millrace/testutil"
)

type user struct {
	Name string `avro:"name"`
}

const userWithAge = `{"type":"record","name":"shop.User",` +
	`"fields":[{"name":"age","type":"int","default":3},{"name":"name","type":"string"}]}`

var users = serde.Context{Topic: "users"}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func userSerde(c *registry.Client, policies ...registry.Policy) serde.Serde[user] {
	return must(avro.New[user](c.With(policies...), avro.Name("shop.User")))
}

func write(c *registry.Client, policies ...registry.Policy) error {
	_, err := userSerde(c, policies...).Encode(users, nil, user{"a"})
	return err
}

func framed(id int, body ...byte) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{0}, uint32(id)), body...)
}

// wantError fails unless err is final and mentions each of the parts.
func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	if err == nil || serde.IsRetryable(err) {
		t.Fatalf("got %v, want a final error with %q", err, parts)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("the error %q lacks %q", err, part)
		}
	}
}

func wantOutage(t *testing.T, err error, part string) {
	t.Helper()
	if !serde.IsRetryable(err) || !strings.Contains(err.Error(), part) {
		t.Errorf("got %v, want a retryable error with %q", err, part)
	}
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func proxyTo(fake *testutil.Registry) http.Handler {
	return httputil.NewSingleHostReverseProxy(must(url.Parse(fake.URL())))
}

func TestSubjectStrategies(t *testing.T) {
	odd := registry.Subjects(func(c serde.Context, _ string) string { return "a/b c?d#" + c.Topic })
	for want, policy := range map[string]registry.Policy{
		"users-value":     {},
		"shop.User":       registry.RecordSubjects(),
		"users-shop.User": registry.TopicRecordSubjects(),
		"a/b c?d#users":   odd,
	} {
		fake := testutil.NewRegistry(t)
		if err := write(fake.Client(), policy); err != nil || !slices.Equal(fake.Subjects(), []string{want}) {
			t.Errorf("got %q, %v; want %q", fake.Subjects(), err, want)
		}
	}
}

func TestInternalTopicsRegisterTheirOwnSubjectsUnderEveryPolicy(t *testing.T) {
	for _, policy := range []registry.Policy{registry.RecordSubjects(), registry.LookUpOnly(), registry.UseLatest()} {
		fake := testutil.NewRegistry(t)
		s := userSerde(fake.Client(), policy)
		for _, isKey := range []bool{true, false} {
			must(s.Encode(serde.Context{Topic: "app-s-changelog", Internal: true, IsKey: isKey}, nil, user{}))
		}
		if want := []string{"app-s-changelog-key", "app-s-changelog-value"}; !slices.Equal(fake.Subjects(), want) {
			t.Errorf("got %q, want %q", fake.Subjects(), want)
		}
	}
}

func TestLookUpOnly(t *testing.T) {
	fake := testutil.NewRegistry(t)
	s := userSerde(fake.Client(), registry.LookUpOnly())
	_, err := s.Encode(users, nil, user{"a"})
	wantError(t, err, `not registered under subject "users-value"`)

	id := must(fake.RegisterAvro("users-value", must(avro.SchemaOf[user](avro.Name("shop.User")))))
	if got := must(s.Encode(users, nil, user{"a"})); !slices.Equal(got, framed(id, 2, 'a')) {
		t.Errorf("wrote % x", got)
	}
}

func TestUseLatest(t *testing.T) {
	fake := testutil.NewRegistry(t)
	wantError(t, write(fake.Client(), registry.UseLatest()), "users-value", "not found")

	id := must(fake.RegisterAvro("users-value", userWithAge))
	if got := must(userSerde(fake.Client(), registry.UseLatest()).
		Encode(users, nil, user{"a"})); !slices.Equal(got, framed(id, 6, 2, 'a')) {
		t.Errorf("wrote % x, want the default age and then the name", got)
	}
	must(fake.RegisterAvro("users-value", `{"type":"record","name":"shop.User","fields":[]}`))
	wantError(t, write(fake.Client(), registry.UseLatest()), "Name has no place")
}

func TestAnOutageIsRetryableAndNotRemembered(t *testing.T) {
	fake := testutil.NewRegistry(t)
	data := framed(must(fake.RegisterAvro("users-value", userWithAge)), 6, 2, 'a')
	s := userSerde(fake.Client())
	fake.FailNext(2)
	_, err := s.Decode(users, data)
	wantOutage(t, err, "503")
	_, err = s.Encode(users, nil, user{})
	wantOutage(t, err, "503")
	if got, err := s.Decode(users, data); err != nil || got.Name != "a" {
		t.Errorf("after the outage: %v, %v", got, err)
	}
	must(s.Encode(users, nil, user{}))
}

func TestAnUnknownIDIsNotRemembered(t *testing.T) {
	fake := testutil.NewRegistry(t)
	s := userSerde(fake.Client())
	_, err := s.Decode(users, framed(1, 6, 2, 'a'))
	wantError(t, err, "unknown schema id 1")
	must(fake.RegisterAvro("users-value", userWithAge))
	must(s.Decode(users, framed(1, 6, 2, 'a')))
}

func TestOnlyTheRegistrysOwnVerdictBlamesTheData(t *testing.T) {
	answer := func(status int, body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(status)
			_, _ = io.WriteString(w, body)
		}
	}
	for want, handler := range map[string]http.HandlerFunc{
		"answered 404":          answer(404, "<html>no such page</html>"),
		"answered 429":          answer(429, ""),
		"answered 500":          answer(500, `{"error_code":50001,"message":"store error"}`),
		"check the credentials": answer(403, ""),
		"unable to decode":      answer(200, "<html>sign in</html>"),
		"holds no schema":       answer(200, "{}"),
		"too large":             answer(200, strings.Repeat(" ", 8<<20+1)),
		"unavailable":           func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		_, err := userSerde(must(registry.New(serve(t, handler)))).Decode(users, framed(1))
		wantOutage(t, err, want)
	}
}

func TestAWaitEndsWithTheTimeoutOrTheContext(t *testing.T) {
	silent := serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	_, err := userSerde(must(registry.New(silent, registry.Timeout(time.Millisecond)))).Decode(users, framed(1))
	wantOutage(t, err, "unavailable")

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = userSerde(must(registry.New(silent))).Decode(serde.Context{}.WithContext(ended), framed(1))
	wantOutage(t, err, "canceled")
}

func TestTheNextAddressIsTried(t *testing.T) {
	down, up := testutil.NewRegistry(t), testutil.NewRegistry(t)
	down.FailNext(100)
	if err := write(must(registry.New(down.URL() + ", " + up.URL()))); err != nil || len(up.Subjects()) != 1 {
		t.Errorf("got %v, with subjects %q", err, up.Subjects())
	}
}

func TestAuthentication(t *testing.T) {
	proxy := proxyTo(testutil.NewRegistry(t))
	address := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if name, password, _ := r.BasicAuth(); name+":"+password != "app:secret" && r.Header.Get("Authorization") != "Bearer secret" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		proxy.ServeHTTP(w, r)
	})
	for _, option := range []registry.Option{registry.BasicAuth("app", "secret"), registry.BearerToken("secret")} {
		if err := write(must(registry.New(address, option))); err != nil {
			t.Error(err)
		}
	}
	wantOutage(t, write(must(registry.New(address))), "check the credentials")
	expired := registry.BearerTokenFunc(func(context.Context) (string, error) { return "", errors.New("no token today") })
	wantOutage(t, write(must(registry.New(address, expired))), "no token today")

	err := write(must(registry.New(strings.Replace(address, "//", "//app:hunter2@", 1))))
	if err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v, want a refusal that hides the password", err)
	}
}

func TestTLSWithAClientCertificate(t *testing.T) {
	server := httptest.NewUnstartedServer(proxyTo(testutil.NewRegistry(t)))
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	trusted := x509.NewCertPool()
	trusted.AddCert(server.Certificate())

	wantOutage(t, write(must(registry.New(server.URL))), "certificate")
	wantOutage(t, write(must(registry.New(server.URL, registry.TLS(&tls.Config{RootCAs: trusted})))), "unavailable")
	if err := write(must(registry.New(server.URL, registry.TLS(&tls.Config{
		RootCAs: trusted, Certificates: server.TLS.Certificates,
	})))); err != nil {
		t.Error(err)
	}
}

func TestBadSettingsAreRefused(t *testing.T) {
	address := testutil.NewRegistry(t).URL()
	for _, bad := range []string{"", strings.TrimPrefix(address, "http://"), address + ","} {
		_, err := registry.New(bad)
		wantError(t, err, "http://host:port")
	}
	_, err := registry.New(address, registry.TLS(&tls.Config{}))
	wantError(t, err, "not an https address")
	_, err = registry.New(address, registry.CacheSize(0))
	wantError(t, err, "must be positive")
	_, err = avro.New[user](nil)
	wantError(t, err, "registry.New")
}

func registerVersions(fake *testutil.Registry, count int) {
	for i := range count {
		must(fake.RegisterAvro("users-value", strings.Replace(userWithAge, `"default":3`, fmt.Sprintf(`"default":%d`, i), 1)))
	}
}

func TestTheCacheSavesRequestsAndIsBounded(t *testing.T) {
	fake := testutil.NewRegistry(t)
	registerVersions(fake, 10)
	secondPassRequests := func(size int) int {
		s := userSerde(must(registry.New(fake.URL(), registry.CacheSize(size))))
		var before int
		for range 2 {
			before = fake.Requests()
			for id := 1; id <= 10; id++ {
				must(s.Decode(users, framed(id, 0, 0)))
			}
		}
		return fake.Requests() - before
	}
	if got := secondPassRequests(10); got != 0 {
		t.Errorf("%d requests with room for every id", got)
	}
	if got := secondPassRequests(2); got < 8 {
		t.Errorf("%d requests, so a cache of 2 held more", got)
	}
}

func TestASerdeIsSafeForConcurrentUse(t *testing.T) {
	fake := testutil.NewRegistry(t)
	s := must(avro.New[map[string]string](must(registry.New(fake.URL(), registry.CacheSize(2)))))
	var workers sync.WaitGroup
	for worker := range 8 {
		workers.Go(func() {
			c := serde.Context{Topic: fmt.Sprint("topic-", worker%4), IsKey: true}
			for i := range 20 {
				want := fmt.Sprint(worker, i)
				if got := must(s.Decode(c, must(s.Encode(c, nil, map[string]string{"k": want})))); got["k"] != want {
					t.Errorf("got %v, want %s", got, want)
				}
			}
		})
	}
	workers.Wait()
}
