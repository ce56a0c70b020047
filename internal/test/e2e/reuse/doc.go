// Package reuse tests that whole applications keep every byte where memory is reused: from a fetch to the producer, and in a restore.
package reuse
