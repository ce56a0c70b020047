package kafkatest

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// VersionEnv is the environment variable with the version of Apache Kafka to start, such as 3.9.1.
// Unset, it is the version in pom.xml. The Makefile sets it from KAFKA_VERSION.
const VersionEnv = "MILLRACE_TEST_KAFKA_VERSION"

// BeforeKafka4 reports whether the tests run against Apache Kafka 3, or earlier.
func BeforeKafka4() bool {
	major, _, _ := strings.Cut(os.Getenv(VersionEnv), ".")
	number, err := strconv.Atoi(major)
	return Real() && err == nil && number < 4
}

// Classpath returns the Java classpath of Apache Kafka and its tools: the jars in the nearest
// build/kafka/libs at or above the working directory, or build/kafka-VERSION/libs under [VersionEnv].
func Classpath() (string, error) {
	libs, target := filepath.Join("build", "kafka", "libs"), "kafka-libs"
	if version := os.Getenv(VersionEnv); version != "" {
		libs = filepath.Join("build", "kafka-"+version, "libs")
		target += " KAFKA_VERSION=" + version
	}
	start, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for dir := start; ; dir = filepath.Dir(dir) {
		if jars, err := os.ReadDir(filepath.Join(dir, libs)); err == nil {
			return classpathOf(filepath.Join(dir, libs), jars), nil
		}
		if dir == filepath.Dir(dir) {
			return "", fmt.Errorf("no %s at or above %s: run `make %s`", libs, start, target)
		}
	}
}

// classpathOf puts slf4j-simple first. Kafka 3 brings a second logging binding, which would log nothing.
func classpathOf(dir string, jars []os.DirEntry) string {
	classpath := filepath.Join(dir, "*")
	for _, jar := range jars {
		if strings.HasPrefix(jar.Name(), "slf4j-simple-") {
			classpath = filepath.Join(dir, jar.Name()) + string(filepath.ListSeparator) + classpath
		}
	}
	return classpath
}
