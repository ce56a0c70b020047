// Package redrive tests rate limits, progress and redrives on whole applications.
package redrive
