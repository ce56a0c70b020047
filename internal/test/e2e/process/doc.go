// Package process has only tests and benchmarks. They run applications as processes
// of their own, to kill them and to measure them.
package process
