// Package bounded checks that a run to a bound processes all before it and nothing after,
// and that stopping there and going on changes no result.
package bounded
