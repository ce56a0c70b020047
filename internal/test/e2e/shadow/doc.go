// Package shadow tests whole applications that run muted beside another, and the tables that they write out when they take over.
package shadow
