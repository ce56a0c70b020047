// Package cached tests that results do not depend on what is cached, buffered or restored.
package cached
