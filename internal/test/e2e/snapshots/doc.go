// Package snapshots tests whole applications that keep snapshots in a bucket.
package snapshots
