// Instance is one process of the chaos harness's application.
package main

import (
	"os"

	"github.com/millrace/millrace/internal/test/chaos/app"
	"github.com/millrace/millrace/internal/test/chaos/instance"
	"github.com/millrace/millrace/internal/test/chaos/proxy"
	"github.com/millrace/millrace/streams"
)

func main() {
	instance.Main(func(mode app.Mode, in instance.Settings, dial proxy.Dialer) (*streams.App, error) {
		return app.New(mode, in, dial, os.Stderr)
	})
}
