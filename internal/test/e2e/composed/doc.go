// Package composed tests operators together: with each other, with the error policies, and across deploys.
package composed
