// Package postgres tests the PostgreSQL sinks in whole applications. `make test-postgres` runs it.
package postgres
