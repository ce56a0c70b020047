// Package sequences tests InOrder, rolling aggregates and patterns in whole applications: through savepoints, rescaling and deploys.
package sequences
