package pgtest

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"slices"
	"testing"
)

func wantRows(t *testing.T, db *DB, want ...string) {
	t.Helper()
	if got := db.Rows("select * from t order by 1"); !slices.Equal(got, want) {
		t.Fatalf("got the rows %q, want %q", got, want)
	}
}

func TestAServerKeepsCommitsThroughACrashAndLeavesNothing(t *testing.T) {
	t.Parallel()
	server := StartServer(t, Config{})
	db := Open(t, server.URL())
	db.Exec("create table t (a int, b text); insert into t values (1, null)")
	must(t, server.Restart(t.Context()))
	wantRows(t, db, "1|NULL")

	// The end of this process would close the pipe.
	must(t, server.cleanerPipe.Close())
	must(t, server.cleaner.Wait())
	if _, err := os.Stat(server.Dir()); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the directory is still there: %v", err)
	}
	if conn, err := net.Dial("tcp", server.Addr()); err == nil {
		_ = conn.Close()
		t.Error("the server still listens")
	}
}

func TestALostReplyHidesACommitThatABackupUndoes(t *testing.T) {
	t.Parallel()
	db := Database(t)
	db.Exec("create table t (a int); insert into t values (1)")
	restore := db.Backup()
	proxy := StartProxy(t, db.URL)
	proxy.Once("COMMIT", Cut)
	if err := execute(proxy.URL(), "begin; insert into t values (2); commit"); err == nil {
		t.Error("the reply arrived")
	}
	wantRows(t, db, "1", "2")
	restore()
	wantRows(t, db, "1")
}

func TestTheNewestVersionIsTheLargestNumber(t *testing.T) {
	if older, newer := majorVersion("/usr/pgsql-9.6/bin"), majorVersion("/usr/lib/postgresql/15/bin"); older != 9 || newer != 15 {
		t.Errorf("got %d and %d, want 9 and 15", older, newer)
	}
}
