package kafkatest_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/millrace/millrace/internal/test/kafkatest"
)

func TestClusterOutlivesABroker(t *testing.T) {
	cluster := kafkatest.StartCluster(t, kafkatest.Config{Brokers: 3})
	brokers := cluster.Addrs()
	kafkatest.CreateTopic(t, brokers, "events", 3)
	kafkatest.Produce(t, brokers, kafkatest.Record("events", "key", "before"))

	cluster.Kill(0)
	if listening(brokers[0]) {
		t.Fatal("the killed broker still listens")
	}
	kafkatest.Produce(t, brokers, kafkatest.Record("events", "key", "without"))
	wantValues(t, kafkatest.ReadAll(t, brokers, "events"), "before", "without")

	must(t, cluster.Restart(t.Context(), 0))
	admin := kadm.NewClient(kafkatest.Client(t, brokers[:1]))
	kafkatest.Eventually(t, "all replicas to be in sync", func() bool {
		topics, err := admin.ListTopics(t.Context(), "events")
		inSync := 0
		topics.EachPartition(func(p kadm.PartitionDetail) { inSync += len(p.ISR) })
		return err == nil && inSync == 9
	})

	must(t, cluster.Stop())
	if _, err := os.Stat(cluster.Dir()); !errors.Is(err, os.ErrNotExist) || listening(brokers[1]) {
		t.Errorf("Stop left a broker or files behind (stat: %v)", err)
	}
}

func TestSecuredBrokerChecksCertificatesPasswordsAndACLs(t *testing.T) {
	certs, err := kafkatest.NewCertificates()
	must(t, err)
	cluster := kafkatest.StartCluster(t, kafkatest.Config{TLS: certs, MutualTLS: true, Users: []kafkatest.User{
		{Name: "admin", Password: "admin-secret", Super: true},
		{Name: "the.app", Password: "app-secret"},
	}})
	kafkatest.CreateTopic(t, cluster.AdminAddrs(), "events", 1)
	describe := func(mutual bool, login sasl.Mechanism) error {
		client := kafkatest.Client(t, cluster.Addrs(), kgo.DialTLSConfig(certs.ClientConfig(mutual)),
			kgo.SASL(login), kgo.RequestRetries(0))
		topics, err := kadm.NewClient(client).ListTopics(t.Context(), "events")
		return errors.Join(err, topics.Error())
	}

	superuser := scram.Auth{User: "admin", Pass: "admin-secret"}
	must(t, describe(true, superuser.AsSha256Mechanism()))
	must(t, describe(true, superuser.AsSha512Mechanism()))
	if describe(false, superuser.AsSha256Mechanism()) == nil {
		t.Error("a client without a certificate got in")
	}
	if err := describe(true, plain.Auth{User: "admin", Pass: "wrong"}.AsMechanism()); !errors.Is(err, kerr.SaslAuthenticationFailed) {
		t.Errorf("with a wrong password: %v, want SASL_AUTHENTICATION_FAILED", err)
	}
	if err := describe(true, plain.Auth{User: "the.app", Pass: "app-secret"}.AsMechanism()); !errors.Is(err,
		kerr.TopicAuthorizationFailed) {
		t.Errorf("without an ACL: %v, want TOPIC_AUTHORIZATION_FAILED", err)
	}

	must(t, cluster.Restart(t.Context(), 0))
	must(t, describe(true, superuser.AsSha512Mechanism()))
}

func TestCertificatesServeKfake(t *testing.T) {
	certs, err := kafkatest.NewCertificates()
	must(t, err)
	brokers := kafkatest.Fake(t, kfake.TLS(certs.ServerConfig(true))).ListenAddrs()
	for _, mutual := range []bool{true, false} {
		err := kafkatest.Client(t, brokers, kgo.DialTLSConfig(certs.ClientConfig(mutual))).Ping(t.Context())
		if (err == nil) != mutual {
			t.Errorf("presenting a certificate = %v: ping gave %v", mutual, err)
		}
	}
}

func TestBrokerDiesWithItsParent(t *testing.T) {
	const parentEnv = "KAFKATEST_BE_THE_PARENT"
	if os.Getenv(parentEnv) != "" {
		fmt.Println(kafkatest.StartCluster(t, kafkatest.Config{}).Addrs()[0])
		_, _ = io.Copy(io.Discard, os.Stdin) // until killed, or until the real test ends
		return
	}
	if !kafkatest.Real() {
		t.Skip("needs Apache Kafka")
	}
	parent := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	parent.Env = append(os.Environ(), parentEnv+"=1", "TMPDIR="+t.TempDir())
	_, err := parent.StdinPipe()
	must(t, err)
	stdout, err := parent.StdoutPipe()
	must(t, err)
	must(t, parent.Start())
	line, err := bufio.NewReader(stdout).ReadString('\n')
	must(t, err)
	addr := strings.TrimSpace(line)
	if !listening(addr) {
		t.Fatalf("no broker at %q", addr)
	}

	must(t, parent.Process.Kill())
	_ = parent.Wait()
	kafkatest.Eventually(t, "the broker to die", func() bool { return !listening(addr) })
}

func TestStartRefusesABadConfig(t *testing.T) {
	for want, cfg := range map[string]kafkatest.Config{
		"cannot have -1 brokers": {Brokers: -1},
		"only one broker":        {Brokers: 2, Port: 19092},
		"needs certificates":     {MutualTLS: true},
		"use only letters":       {Users: []kafkatest.User{{Name: "app", Password: `a";b`}}},
	} {
		if _, err := kafkatest.Start(t.Context(), cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Start(%+v) = %v, want an error with %q", cfg, err, want)
		}
	}
}

func listening(addr string) bool {
	conn, err := net.Dial("tcp", addr)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}
