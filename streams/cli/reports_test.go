package cli_test

import (
	"crypto/tls"
	"os"
	"path/filepath"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
)

func TestCheckFailsAsRunWouldUntilTheChangeIsAccepted(t *testing.T) {
	s := newShell(apptest.NewSite(t, 1))
	wantText(t, s.call("check"), "No topology is deployed")
	s.Send("a")
	s.runTo(1)
	wantText(t, s.call("check"), "are the deployed ones")

	s.store = "totals"
	report, _, err := s.callUntil(t.Context(), "check", "--json")
	apptest.WantError(t, err, "would refuse", "--accept")
	wantText(t, report, `{ "ok": false, "deployed": true`, `"name": "removed:counts", "verdict": "unsafe"`)
	apptest.WantError(t, s.refusal("run"), "removed:counts")
	wantText(t, s.call("check", "--accept", "removed:counts"), "accepted removed:counts", "safe added:totals")
	s.Send("a")
	s.runTo(2, "--accept", "removed:counts")
}

func TestStatusShowsOwnersAndLag(t *testing.T) {
	s := newShell(apptest.NewSite(t, 1))
	s.Send("a")
	s.runTo(1, "--instance-id", "pod-0", "--workers", "3", "--tag", "rack=a")
	s.Send("a", "a")
	wantText(t, s.call("status"), "1 member(s) and a lag of 2", " 3 1 0 0", s.In+"_0 pod-0 "+s.In+" 1 3 2")
	wantText(t, s.call("status", "--json"), `"rack": "a"`, `"id": "`+s.In+`_0", "owner": "pod-0", "lag": 2`)
}

func TestTopicsAreListedOverMutualTLS(t *testing.T) {
	t.Parallel()
	certificates, err := kafkatest.NewCertificates()
	apptest.Must(t, err)
	server := certificates.ServerConfig(true)
	apptest.Equal(t, server.ClientAuth, tls.RequireAndVerifyClientCert)
	s := offline(t, kafkatest.Fake(t, kfake.TLS(server), kfake.SeedTopics(4, "in")))
	s.options = append(s.options, streams.ReplicationFactor(2))
	args := []string{"topics", "--internal-topic-config", "min.insync.replicas=2"}
	for flag, pem := range map[string][]byte{
		"--tls-ca":   certificates.AuthorityPEM,
		"--tls-cert": certificates.Client.CertPEM,
		"--tls-key":  certificates.Client.KeyPEM,
	} {
		file := filepath.Join(t.TempDir(), "file.pem")
		apptest.Must(t, os.WriteFile(file, pem, 0o600))
		args = append(args, flag, file)
	}
	wantText(t, s.call(args...), "app-counts-changelog 4 2 cleanup.policy=compact", "min.insync.replicas=2",
		"transactional-id app- prefixed Write", "topic in literal Read")
	wantText(t, s.call(append(args, "--json", "--replication-factor", "3")...),
		`"name": "app-counts-changelog", "partitions": 4, "replicationFactor": 3`)
}
