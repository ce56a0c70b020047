package pgtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
)

// installation is the system's PostgreSQL, and the account that runs it.
type installation struct {
	bin string
	// account is nil unless this process is root's, since PostgreSQL refuses to run as root.
	account *syscall.Credential
}

func findInstallation() (installation, error) {
	bin, err := findPrograms()
	if err != nil || os.Geteuid() != 0 {
		return installation{bin: bin}, err
	}
	account, err := unprivilegedAccount()
	return installation{bin: bin, account: account}, err
}

// findPrograms looks on the PATH, and then where Debian and Red Hat keep each version, for the newest.
func findPrograms() (string, error) {
	if initdb, err := exec.LookPath("initdb"); err == nil {
		initdb, err = filepath.EvalSymlinks(initdb)
		return filepath.Dir(initdb), err
	}
	for _, pattern := range []string{"/usr/lib/postgresql/*/bin/initdb", "/usr/pgsql-*/bin/initdb"} {
		if found, _ := filepath.Glob(pattern); len(found) > 0 {
			newest := slices.MaxFunc(found, func(a, b string) int { return cmp.Compare(majorVersion(a), majorVersion(b)) })
			return filepath.Dir(newest), nil
		}
	}
	return "", errors.New("PostgreSQL's initdb was not found: install the server (apt-get install postgresql), or put it on the PATH")
}

// majorVersion returns the first number in a path.
func majorVersion(path string) (version int) {
	for _, c := range path {
		if '0' <= c && c <= '9' {
			version = version*10 + int(c-'0')
		} else if version > 0 {
			break
		}
	}
	return version
}

func unprivilegedAccount() (*syscall.Credential, error) {
	account, err := user.Lookup("postgres")
	if err != nil {
		account, err = user.Lookup("nobody")
	}
	if err != nil {
		return nil, fmt.Errorf("PostgreSQL does not run as root, and there is no user postgres or nobody: %w", err)
	}
	uid, uidErr := strconv.ParseUint(account.Uid, 10, 32)
	gid, gidErr := strconv.ParseUint(account.Gid, 10, 32)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, errors.Join(uidErr, gidErr)
}

func (i installation) tool(name string) string { return filepath.Join(i.bin, name) }

// give makes the server's account the owner of a file.
func (i installation) give(path string) error {
	if i.account == nil {
		return nil
	}
	return os.Chown(path, int(i.account.Uid), int(i.account.Gid))
}

// command runs as the server's account. It has a process group of its own, so that
// an interrupt at the terminal leaves the order of the shutdown to this process.
func (i installation) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = "/" // the account may not be able to read the current one
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: i.account, Setpgid: true}
	return cmd
}
