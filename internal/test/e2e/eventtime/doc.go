// Package eventtime checks, on paths where time is easily lost, that input in time order makes no record late and that
// a backlog gives the results of the live run. Its tests use only the public API, in the driver and on a broker.
package eventtime
