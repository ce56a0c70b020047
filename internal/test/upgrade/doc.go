// Package upgrade holds the tests of `make upgrade`, in which today's code finishes the
// work of the release on Apache Kafka. Nothing imports it.
//
// The application in the directory app is built twice, as "old" and "new". The tests run
// both as processes, keep input flowing, and compare every committed result with a plain
// computation from that input.
package upgrade
