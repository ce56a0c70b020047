// Live-instance is one process of a release in `make live`.
package main

import (
	"os"

	"github.com/millrace/millrace/internal/test/chaos/instance"
	"github.com/millrace/millrace/internal/test/chaos/proxy"
	"github.com/millrace/millrace/internal/test/live/release"
	"github.com/millrace/millrace/streams"
)

func main() {
	instance.Main(func(settings release.Settings, in instance.Settings, dial proxy.Dialer) (*streams.App, error) {
		return release.New(settings, in, dial, os.Stderr)
	})
}
