// Package browser drives headless Chromium, for the tests of the dashboard.
//
// Only its own tests call it.
package browser

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/millrace/millrace/internal/test/kafkatest"
)

const (
	// needVariable makes a missing browser a failure, and not a reason to skip.
	needVariable = "MILLRACE_NEED_BROWSER"
	// screenshotsVariable names a directory in which to keep the screenshots.
	screenshotsVariable = "MILLRACE_SCREENSHOTS"
	// lifetime bounds all of a test's use of its browser.
	lifetime = 5 * time.Minute
	// longWait is the wait that a verbose run mentions.
	longWait = 3 * time.Second
)

// Page is the one tab of a browser that closes when the test ends.
type Page struct {
	t   *testing.T
	ctx context.Context
}

func find(t *testing.T) string {
	t.Helper()
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	if os.Getenv(needVariable) != "" {
		t.Fatalf("%s is set, but there is no chromium on PATH: install it", needVariable)
	}
	t.Skip("there is no chromium on PATH: install it to test the dashboard")
	return ""
}

// Start opens a browser, or skips the test if there is none. chromedp turns the
// sandbox off only for root, as whom Chromium would not start.
func Start(t *testing.T) *Page {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(find(t)),
		chromedp.DisableGPU, chromedp.WSURLReadTimeout(kafkatest.Timeout),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("hide-scrollbars", true),
		// Nothing but loopback can be reached.
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	ctx, cancel := context.WithTimeout(context.Background(), lifetime)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	p := &Page{t: t, ctx: ctx}
	p.Resize(1280, 900)
	return p
}

func (p *Page) must(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

// Open loads a URL.
func (p *Page) Open(url string) {
	p.t.Helper()
	p.must(chromedp.Do(p.ctx, chromedp.Navigate(url)))
}

// Resize sets the size of the window.
func (p *Page) Resize(width, height int64) {
	p.t.Helper()
	p.must(chromedp.Do(p.ctx, chromedp.EmulateViewport(width, height)))
}

// Prefer sets the colour scheme, "light" or "dark".
func (p *Page) Prefer(scheme string) {
	p.t.Helper()
	_, err := chromedp.Call(p.ctx, emulation.SetEmulatedMedia,
		emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
	p.must(err)
}

// Eval returns the value of a JavaScript expression.
func (p *Page) Eval[T any](expression string) T {
	p.t.Helper()
	value, err := chromedp.Run(p.ctx, chromedp.Evaluate[T](expression))
	p.must(err)
	return value
}

// Texts returns the text of each visible element that a CSS selector finds, with
// its white space as single spaces.
func (p *Page) Texts(selector string) []string {
	p.t.Helper()
	return p.Eval[[]string](fmt.Sprintf(
		`[...document.querySelectorAll(%q)].filter(e => e.checkVisibility()).map(e => e.innerText.replace(/\s+/g, ' ').trim())`, selector))
}

// Await waits until the elements that a selector finds show each of the parts.
func (p *Page) Await(selector string, parts ...string) {
	p.t.Helper()
	var shown string
	began := time.Now()
	defer func() {
		if took := time.Since(began); took > longWait {
			p.t.Logf("waited %v for %s", took.Round(time.Second), selector)
		}
		if p.t.Failed() {
			p.t.Logf("%s shows: %s", selector, shown)
		}
	}()
	kafkatest.Eventually(p.t, fmt.Sprintf("%s to show %q", selector, parts), func() bool {
		shown = strings.Join(p.Texts(selector), "\n")
		for _, part := range parts {
			if !strings.Contains(shown, part) {
				return false
			}
		}
		return true
	})
}

// Click clicks the first element that a selector finds.
func (p *Page) Click(selector string) {
	p.t.Helper()
	p.must(chromedp.Do(p.ctx, chromedp.Click(chromedp.CSS(selector))))
}

// Enter replaces the text of a field, and presses Enter.
func (p *Page) Enter(selector, text string) {
	p.t.Helper()
	p.Eval[string](fmt.Sprintf(`document.querySelector(%q).value = ''`, selector))
	p.must(chromedp.Do(p.ctx, chromedp.SendKeys(chromedp.CSS(selector), text+"\r")))
}

// Screenshot saves the whole page as NAME.png, if screenshots are asked for.
func (p *Page) Screenshot(name string) {
	p.t.Helper()
	if dir := os.Getenv(screenshotsVariable); dir != "" {
		image, err := chromedp.Run(p.ctx, chromedp.FullScreenshot(100))
		p.must(err)
		p.must(os.WriteFile(filepath.Join(dir, name+".png"), image, 0o644))
	}
}
