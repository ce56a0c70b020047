package chart

import (
	"encoding/xml"
	"maps"
	"testing"
)

func TestLossesAndMissingResultsAreRed(t *testing.T) {
	svg := Chart{Systems: [2]string{"ours", "theirs"}, Rows: []string{"a<b", "c", "d"}, Panels: []Panel{
		{Title: "speed", Values: [][2]float64{{30, 10}, {10, 20}, {10, 0}}},
		{Title: "memory", LowerIsBetter: true, Values: [][2]float64{{10, 40}, {40, 10}, {0, 0}}},
	}}.SVG()
	var parsed struct {
		Texts []struct {
			Fill string `xml:"fill,attr"`
			Text string `xml:",chardata"`
		} `xml:"text"`
	}
	if err := xml.Unmarshal([]byte(svg), &parsed); err != nil {
		t.Fatal(err)
	}
	red := map[string]int{}
	for _, text := range parsed.Texts {
		if text.Fill == lossColour {
			red[text.Text]++
		}
	}
	if want := map[string]int{"0.50×": 1, "4.00×": 1, "no result": 3}; !maps.Equal(red, want) {
		t.Errorf("got %v in red, want %v", red, want)
	}
}
