// Postgres-instance is one process of the application of `make chaos-postgres`.
package main

import (
	"github.com/millrace/millrace/internal/test/chaos/instance"
	"github.com/millrace/millrace/internal/test/chaos/pgchaos"
)

func main() { instance.Main(pgchaos.NewApp) }
