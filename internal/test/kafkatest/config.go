package kafkatest

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Config describes a cluster. The zero value is one broker without security.
type Config struct {
	// Brokers is the number of brokers; zero means one.
	Brokers int
	// Port is the client port of a one-broker cluster; zero picks a free one.
	Port int
	// Properties are broker properties that add to or replace the defaults.
	Properties map[string]string
	// SeparateController gives a lone broker a controller that outlives it, as several always have.
	SeparateController bool
	// Racks puts each broker in a rack named by [Rack], and has consumers read from their own.
	Racks bool
	// JVMFlags follow the default flags, which favour a quick start and a small heap, and so override them.
	JVMFlags []string
	// Users turns on SASL and the StandardAuthorizer, which denies whatever no ACL allows.
	// Each user may log in by PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512.
	Users []User
	// TLS, if set, makes the client listener serve these certificates.
	TLS *Certificates
	// MutualTLS makes the client listener demand a client certificate. It needs TLS.
	MutualTLS bool
}

// User is a SASL account.
type User struct {
	// Name and Password may hold letters, digits, dots, hyphens and underscores.
	Name, Password string
	// Super exempts the user from ACLs.
	Super bool
}

// Rack returns the rack of a broker, under [Config.Racks].
func Rack(broker int) string { return "rack-" + strconv.Itoa(broker) }

func (c Config) brokerCount() int { return cmp.Or(c.Brokers, 1) }

func (c Config) validate() error {
	switch {
	case c.Brokers < 0:
		return fmt.Errorf("a cluster cannot have %d brokers", c.Brokers)
	case c.Port != 0 && c.brokerCount() > 1:
		return errors.New("a fixed Port serves only one broker: leave it zero")
	case c.MutualTLS && c.TLS == nil:
		return errors.New("MutualTLS needs certificates: set TLS")
	}
	// These go unquoted into a JAAS entry and the storage tool's arguments.
	plain := regexp.MustCompile(`^[\w.-]+$`)
	for _, user := range c.Users {
		if !plain.MatchString(user.Name) || !plain.MatchString(user.Password) {
			return fmt.Errorf("user %q: use only letters, digits, dots, hyphens and underscores in names and passwords", user.Name)
		}
	}
	return nil
}

// properties returns the server.properties of n.
func (c Config) properties(n, controller *node) map[string]string {
	props := defaultProperties(c.brokerCount())
	props["node.id"] = strconv.Itoa(n.id)
	props["log.dirs"] = n.path("data")
	props["controller.quorum.voters"] = fmt.Sprintf("%d@%s", controller.id, controller.controllerAddr)
	props["controller.listener.names"] = "CONTROLLER"
	props["inter.broker.listener.name"] = "ADMIN"
	props["listener.security.protocol.map"] = "CONTROLLER:PLAINTEXT,ADMIN:PLAINTEXT,CLIENT:" + c.clientProtocol()

	var roles, listeners []string
	if n.clientAddr != "" {
		roles = append(roles, "broker")
		listeners = append(listeners, "CLIENT://"+n.clientAddr, "ADMIN://"+n.adminAddr)
	}
	if n == controller {
		roles = append(roles, "controller")
		listeners = append(listeners, "CONTROLLER://"+n.controllerAddr)
	}
	props["process.roles"] = strings.Join(roles, ",")
	props["listeners"] = strings.Join(listeners, ",")

	if c.Racks {
		props["broker.rack"] = Rack(n.id)
		props["replica.selector.class"] = "org.apache.kafka.common.replica.RackAwareReplicaSelector"
	}
	if len(c.Users) > 0 {
		c.addSASL(props)
	}
	if c.TLS != nil {
		props["ssl.keystore.type"], props["ssl.keystore.location"] = "PEM", n.path(keystoreFile)
		props["ssl.truststore.type"], props["ssl.truststore.location"] = "PEM", n.path(truststoreFile)
	}
	if c.MutualTLS {
		props["listener.name.client.ssl.client.auth"] = "required"
	}
	maps.Copy(props, c.Properties)
	return props
}

func defaultProperties(brokers int) map[string]string {
	replicas := min(brokers, 3)
	replication, inSync := strconv.Itoa(replicas), strconv.Itoa(max(replicas-1, 1))
	props := map[string]string{
		"auto.create.topics.enable":                "false",
		"default.replication.factor":               replication,
		"min.insync.replicas":                      inSync,
		"offsets.topic.replication.factor":         replication,
		"offsets.topic.num.partitions":             "2",
		"transaction.state.log.replication.factor": replication,
		"transaction.state.log.min.isr":            inSync,
		"transaction.state.log.num.partitions":     "2",
		"group.initial.rebalance.delay.ms":         "0",
		"group.min.session.timeout.ms":             strconv.FormatInt(minGroupTimeout.Milliseconds(), 10),
		"log.cleaner.backoff.ms":                   "200",
		"log.cleaner.dedupe.buffer.size":           "16777216",
		"log.retention.check.interval.ms":          "500",
		"log.initial.task.delay.ms":                "500",
		"log.segment.delete.delay.ms":              "1000",
		"log.index.size.max.bytes":                 "1048576",
		"broker.heartbeat.interval.ms":             "500",
		"num.network.threads":                      "2",
		"num.io.threads":                           "4",

		"transaction.abort.timed.out.transaction.cleanup.interval.ms": "500",
	}
	if brokers > 1 {
		// A killed broker keeps its partitions for this long.
		props["broker.session.timeout.ms"] = "4000"
	}
	return props
}

func (c Config) clientProtocol() string {
	switch sasl, tls := len(c.Users) > 0, c.TLS != nil; {
	case sasl && tls:
		return "SASL_SSL"
	case sasl:
		return "SASL_PLAINTEXT"
	case tls:
		return "SSL"
	default:
		return "PLAINTEXT"
	}
}

func (c Config) addSASL(props map[string]string) {
	const scram = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
	plain := []string{"org.apache.kafka.common.security.plain.PlainLoginModule required"}
	supers := []string{"User:ANONYMOUS"} // whoever comes by the ADMIN and CONTROLLER listeners
	for _, user := range c.Users {
		plain = append(plain, fmt.Sprintf(`"user_%s"=%q`, user.Name, user.Password))
		if user.Super {
			supers = append(supers, "User:"+user.Name)
		}
	}
	props["sasl.enabled.mechanisms"] = "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512"
	props["listener.name.client.plain.sasl.jaas.config"] = strings.Join(plain, " ") + ";"
	props["listener.name.client.scram-sha-256.sasl.jaas.config"] = scram
	props["listener.name.client.scram-sha-512.sasl.jaas.config"] = scram
	props["authorizer.class.name"] = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
	props["super.users"] = strings.Join(supers, ";")
}

// scramArguments returns the storage tool's arguments that create the users.
func (c Config) scramArguments() []string {
	var args []string
	for _, user := range c.Users {
		for _, mechanism := range []string{"SCRAM-SHA-256", "SCRAM-SHA-512"} {
			args = append(args, "--add-scram", fmt.Sprintf("%s=[name=%s,password=%s]", mechanism, user.Name, user.Password))
		}
	}
	return args
}

func encodeProperties(props map[string]string) []byte {
	escape := strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\r", `\r`)
	var text []byte
	for _, key := range slices.Sorted(maps.Keys(props)) {
		text = fmt.Appendf(text, "%s=%s\n", key, escape.Replace(props[key]))
	}
	return text
}
