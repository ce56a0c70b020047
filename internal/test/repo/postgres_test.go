package repo

import "testing"

// The command line prints the SQL of Millrace's tables, and must not link a driver for that.
func TestOnlyPackagePostgresLinksPgx(t *testing.T) {
	for _, p := range list(t, "-deps", "./streams", "./streams/admin", "./streams/cli", "./streams/metrics", "./testutil") {
		if within(p.ImportPath, "github.com/jackc") {
			t.Fatalf("an application that uses no database would link %s", p.ImportPath)
		}
	}
}
