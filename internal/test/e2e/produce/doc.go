// Package produce tests how whole applications write: resent requests, lowered limits and producer epochs.
package produce
