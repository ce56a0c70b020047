// Package idle checks that time passes two repartition topics in series once
// input has gone quiet, and never runs ahead of input that is in order.
package idle
