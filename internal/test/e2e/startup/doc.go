// Package startup tests how an application starts, starts again and refuses to, on clusters
// whose settings and policies are not Apache Kafka's defaults.
package startup
