// Package sinks tests sinks outside Kafka, in the test driver and on brokers, against a database in memory.
package sinks
