// Package avro checks Millrace's Avro against Apache Avro for Java.
//
// A seed gives a random writer's schema, a reader's schema evolved from it, and a
// value. Peer.java reads Go's bytes and writes a value of its own. For both, the
// two sides must agree on the bytes, on what they mean, and on the outcome of
// resolution. One more case has a schema derived from a struct.
//
// `make parity-avro` runs Java; `make test` replays recorded answers.
package avro
