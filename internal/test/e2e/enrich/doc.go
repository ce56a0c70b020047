// Package enrich tests, on a broker, the steps that add to a record from elsewhere: waiting joins, batched calls and watched tables.
package enrich
