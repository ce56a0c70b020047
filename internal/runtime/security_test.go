package runtime_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
)

// stranger is a site that reaches its brokers only through the options that it is given.
func stranger(t *testing.T, brokers []string) *apptest.Site {
	return &apptest.Site{T: t, ID: kafkatest.Name("app"), In: "in", Out: "out", Brokers: brokers}
}

func TestLoginsOverMutualTLS(t *testing.T) {
	t.Parallel()
	certificates, err := kafkatest.NewCertificates()
	apptest.Must(t, err)
	brokers := kafkatest.Fake(t, kfake.TLS(certificates.ServerConfig(true)), kfake.SeedTopics(1, "in", "out"), kfake.EnableSASL(),
		kfake.Superuser("PLAIN", "plain", "secret"), kfake.Superuser("SCRAM-SHA-256", "small", "secret"),
		kfake.Superuser("SCRAM-SHA-512", "large", "secret")).ListenAddrs()
	mutual := streams.TLS(certificates.ClientConfig(true))
	var asked atomic.Int32
	renewed := func(context.Context) (streams.Login, error) {
		if asked.Add(1) == 1 {
			return streams.Login{}, errors.New("the vault is not up yet")
		}
		return streams.Login{User: "large", Password: "secret"}, nil
	}
	for _, login := range []streams.Option{
		streams.SASLPlain(streams.Password("plain", "secret")), streams.SASLScramSHA256(streams.Password("small", "secret")),
		streams.SASLScramSHA512(renewed),
	} {
		s := stranger(t, brokers)
		in := s.Start(counting(s), mutual, login)
		in.Runs(1)
		in.Stop()
	}
	if asked.Load() < 3 {
		t.Errorf("the credentials were asked for %d times: want once a connection", asked.Load())
	}
	s, login := stranger(t, brokers), streams.SASLPlain(streams.Password("plain", "secret"))
	apptest.WantError(t, s.Start(counting(s), streams.TLS(nil), login).Failure(), "certificate", "trust the broker's authority")
	apptest.WantError(t, s.Start(counting(s), streams.TLS(certificates.ClientConfig(false)), login, streams.StartTimeout(time.Second)).
		Failure(), "TLS")
	apptest.WantError(t, s.Start(counting(s), mutual, streams.SASLPlain(streams.Password("plain", "wrong")),
		streams.StartTimeout(time.Second)).Failure(), "SASL")
}

func TestTokenMechanismsSendTheirCredentials(t *testing.T) {
	t.Parallel()
	var asked atomic.Int32
	for mechanism, login := range map[string]streams.Option{
		"OAUTHBEARER": streams.SASLOAuth(func(context.Context) (streams.OAuthToken, error) {
			asked.Add(1)
			return streams.OAuthToken{Token: "token"}, nil
		}),
		"AWS_MSK_IAM": streams.SASLAWS(func(context.Context) (streams.AWSKeys, error) {
			asked.Add(1)
			return streams.AWSKeys{AccessKey: "key", SecretKey: "secret"}, nil
		}),
	} {
		fake := kafkatest.Fake(t, kfake.EnableSASL(), kfake.Superuser("PLAIN", "admin", "secret"))
		var offered atomic.Value
		fake.ControlKey(int16(kmsg.SASLHandshake), func(request kmsg.Request) (kmsg.Response, error, bool) {
			fake.KeepControl()
			offered.Store(request.(*kmsg.SASLHandshakeRequest).Mechanism)
			return request.ResponseKind(), nil, true
		})
		asked.Store(0)
		s := stranger(t, fake.ListenAddrs())
		apptest.WantError(t, s.Start(counting(s), login, streams.StartTimeout(time.Second)).Failure(), "SASL")
		if offered.Load() != mechanism || asked.Load() == 0 {
			t.Errorf("offered %v after asking for credentials %d times: want %s", offered.Load(), asked.Load(), mechanism)
		}
	}
}

func TestManagedClusterNeedsOnlyWhatTheRequirementsList(t *testing.T) {
	t.Parallel()
	certificates, err := kafkatest.NewCertificates()
	apptest.Must(t, err)
	cluster := kafkatest.StartCluster(t, kafkatest.Config{
		TLS: certificates, MutualTLS: true, Users: []kafkatest.User{{Name: "service", Password: "secret"}},
	})
	s, want := apptest.SiteOn(t, cluster.AdminAddrs(), 2), counts{}
	secured := *s
	secured.Brokers = cluster.Addrs()
	start := func(password string) *apptest.Instance {
		return secured.Start(regrouping(s), streams.TLS(certificates.ClientConfig(true)),
			streams.SASLScramSHA512(streams.Password("service", password)), streams.StartTimeout(time.Minute))
	}
	apptest.WantError(t, start("wrong").Failure(), "SASL_AUTHENTICATION_FAILED", "check the SASL credentials")
	apptest.WantError(t, start("secret").Failure(), "AUTHORIZATION_FAILED", "Requirements")

	planner, err := streams.New(s.ID, regrouping(s), streams.Brokers(s.Brokers...))
	apptest.Must(t, err)
	needs, err := planner.Requirements(t.Context())
	apptest.Must(t, err)
	for _, topic := range needs.Topics {
		var configs []string
		for name, value := range topic.Configs {
			configs = append(configs, name+"="+value)
		}
		kafkatest.CreateTopic(t, s.Brokers, topic.Name, int32(topic.Partitions), configs...)
	}
	for _, grant := range needs.Grants {
		allow(s, grant)
	}
	tally(s, want, numbered(100)...)
	in := start("secret")
	s.WantCounts(in, want)
	in.Until("the denied purge", func() bool { return in.Logged("not allowed to purge") && in.Logged("not allowed to read the configs") })
	tally(s, want, numbered(100)...)
	s.WantCounts(in, want)
	in.Stop()
}

// allow grants the needed operations, and none of the optional ones.
func allow(s *apptest.Site, grant streams.RequiredGrant) {
	if len(grant.Needed) == 0 {
		return
	}
	acls := kadm.NewACLs().Allow("User:service").ResourcePatternType(kadm.ACLPatternLiteral)
	if grant.Prefix {
		acls.ResourcePatternType(kadm.ACLPatternPrefixed)
	}
	map[string]func(...string) *kadm.ACLBuilder{
		"topic": acls.Topics, "group": acls.Groups, "transactional-id": acls.TransactionalIDs,
	}[grant.Resource](grant.Name)
	var operations []kadm.ACLOperation
	for _, name := range grant.Needed {
		operation, err := kmsg.ParseACLOperation(name)
		apptest.Must(s.T, err)
		operations = append(operations, operation)
	}
	created, err := s.Admin.CreateACLs(s.T.Context(), acls.Operations(operations...))
	apptest.Must(s.T, err, created[0].Err)
	kafkatest.Eventually(s.T, "the grant", func() bool {
		described, err := s.Admin.DescribeACLs(s.T.Context(), acls.AllowHosts())
		return err == nil && len(described[len(described)-1].Described) > 0
	})
}

func TestBadOptionsAreAllReportedByNew(t *testing.T) {
	s := stranger(t, nil)
	_, err := streams.New("a/b", copying(s), streams.Workers(0), streams.MemoryBudget(1), streams.Logger(nil), streams.CommitInterval(-1))
	apptest.WantError(t, err, `application id "a/b"`, "Workers is 0", "MemoryBudget is 1", "Logger", "CommitInterval", "no broker")
	for _, option := range []kgo.Opt{
		kgo.ConsumeTopics("in"), kgo.ConsumerGroup("group"), kgo.TransactionalID("id"), kgo.DisableIdempotentWrite(),
	} {
		_, err = streams.New("app", copying(s), streams.Brokers("localhost:9092"), streams.ClientOptions(option))
		apptest.WantError(t, err, "ClientOptions")
	}
	_, err = streams.New("app", nil)
	apptest.WantError(t, err, "Build")
}
