package cli

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/millrace/millrace/streams/admin"
)

const barWidth = 30

// bars draws a line for each stage of some work.
type bars struct {
	// to is nil where nobody is watching.
	to   io.Writer
	open bool
}

func newBars(to io.Writer, json bool) *bars {
	if file, ok := to.(*os.File); ok && !json && os.Getenv("TERM") != "dumb" {
		if info, err := file.Stat(); err == nil && info.Mode()&os.ModeCharDevice != 0 {
			return &bars{to: to}
		}
	}
	return &bars{}
}

func (b *bars) draw(p admin.SavepointProgress) {
	if b.to == nil {
		return
	}
	full := int(barWidth * p.Done / p.Total)
	fmt.Fprintf(b.to, "\r%-12s [%s%s] %3d%%", p.Stage, strings.Repeat("#", full), strings.Repeat(" ", barWidth-full), 100*p.Done/p.Total)
	b.open = true
	if p.Done == p.Total {
		b.end()
	}
}

// end leaves the line, so that an error starts on its own.
func (b *bars) end() {
	if b.open {
		fmt.Fprintln(b.to)
	}
	b.open = false
}
