// Package ranking tests TopN and CountDistinct in whole applications: with savepoints, rescaling, deploy checks and a schema registry.
package ranking
