// Package cutover tests cut-overs between whole applications, with input flowing.
package cutover
