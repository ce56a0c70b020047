// Package consume tests how whole applications read: from logs that lose records, from
// followers, from brokers with no topic ids, and from partitions that give nothing.
package consume
