package main

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/millrace/millrace/testutil"
)

func TestTopologyCountsWordsInAnyScript(t *testing.T) {
	topics := newTopics("test")
	topology, err := newTopology(topics)
	if err != nil {
		t.Fatal(err)
	}
	d := testutil.NewDriver(t, topology, testutil.Partitions(3))
	d.Pipe(topics.lines, "", "Don't stop, DON'T! R2D2 नमस्ते")
	d.Restart()
	d.Pipe(topics.lines, "", "Été, été: stop_stop")
	want := map[string]int64{"don": 2, "t": 2, "stop": 3, "r2d2": 1, "नमस्ते": 1, "été": 2}
	if got := d.Contents[string, int64]("word-counts"); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestBookEqualsAPlainCountEachTime(t *testing.T) {
	root, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		t.Fatal(err)
	}
	book := filepath.Join(strings.TrimSpace(string(root)), "src", "testdata", "Isaac.Newton-Opticks.txt")
	text, err := os.ReadFile(book)
	if err != nil {
		t.Skip("this Go installation has no test data:", err)
	}
	counts := map[string]int{}
	for _, word := range regexp.MustCompile(`[\p{L}\p{M}\p{Nd}]+`).FindAllString(string(text), -1) {
		counts[strings.ToLower(word)]++
	}
	var want strings.Builder
	for _, word := range slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(counts[b]-counts[a], strings.Compare(a, b))
	}) {
		fmt.Fprintf(&want, "%s\t%d\n", word, counts[word])
	}
	for range 2 {
		var got bytes.Buffer
		args := []string{"-brokers", os.Getenv("MILLRACE_TEST_BROKERS"), "-top", "0", book}
		if err := run(t.Context(), args, &got, io.Discard); err != nil {
			t.Fatal(err)
		}
		if got.String() != want.String() {
			t.Fatalf("the counts differ; they start:\n%.200s", &got)
		}
	}
}

func TestTextIsReadAsPeopleSaveIt(t *testing.T) {
	long := strings.Repeat("naïve ", maxPiece/2)
	for name, c := range map[string]struct {
		text  string
		words int
		err   string
	}{
		"byte-order mark": {text: "\xef\xbb\xbfnaïve\r\n\r\nnaïve", words: 2},
		"UTF-16":          {text: "\xff\xfen\x00a\x00\xef\x00v\x00e\x00", words: 1},
		"loose accents":   {text: "nai\u0308ve NAI\u0308VE naïve", words: 3},
		"one long line":   {text: long, words: maxPiece / 2},
		"Latin-1":         {text: long + "\nna\xefve", err: "line 2 is not UTF-8"},
		"binary":          {text: "\x00\x01", err: "line 1 is not UTF-8 text, as it has a NUL byte"},
		"one long word":   {text: "naïve\n" + strings.Repeat("x", 2*maxPiece), err: "line 2 has a word of over"},
	} {
		found := 0
		err := readLines("file", strings.NewReader(c.text), func(line string) error {
			for _, word := range words(line) {
				found++
				if word != "naïve" {
					return fmt.Errorf("read the word %.20q", word)
				}
			}
			return nil
		})
		if c.err == "" && (err != nil || found != c.words) || c.err != "" && (err == nil || !strings.Contains(err.Error(), c.err)) {
			t.Errorf("%s: %d words, and %v", name, found, err)
		}
	}
}
