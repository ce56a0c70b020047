// Package outbox tests the outbox source on Kafka and PostgreSQL. It has no code but its tests.
package outbox
