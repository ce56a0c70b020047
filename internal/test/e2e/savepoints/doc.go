// Package savepoints tests savepoints of running applications, and measures how long they and cut-overs silence the output.
package savepoints
