// Command s3 runs a command beside a throwaway S3 server, SeaweedFS, whose every port is on loopback.
//
//	s3 COMMAND [ARG...]
//
// The command gets the URL of an empty bucket in MILLRACE_TEST_BUCKET, and the server's credentials in place of any others.
package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/test/launch"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "s3:", err)
		os.Exit(1)
	}
}

func run(command []string) (err error) {
	if len(command) == 0 {
		return errors.New("give a command to run")
	}
	ctx, stop := launch.UntilSignal()
	defer stop()
	dir, err := os.MkdirTemp("", "millrace-s3-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	s, err := startServer(ctx, dir)
	if err != nil {
		return err
	}
	defer s.stop()

	env := append(slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "AWS_") }),
		"MILLRACE_TEST_BUCKET="+s.bucketURL(), "AWS_ACCESS_KEY_ID="+accessKey, "AWS_SECRET_ACCESS_KEY="+s.secret,
		"AWS_EC2_METADATA_DISABLED=true", "AWS_CONFIG_FILE="+os.DevNull, "AWS_SHARED_CREDENTIALS_FILE="+os.DevNull)
	return launch.Run(ctx, command, env, nil)
}
