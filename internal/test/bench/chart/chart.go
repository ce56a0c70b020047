// Package chart draws two systems' results side by side, as SVG.
//
// Only the benchmarks call it.
package chart

import (
	"fmt"
	"html"
	"strings"
)

// Chart has a pair of bars for each row in each panel. The first system is the one that wins or loses.
type Chart struct {
	Systems [2]string
	Rows    []string
	Panels  []Panel
}

// Panel is one measure.
type Panel struct {
	Title         string
	LowerIsBetter bool
	// Values holds both systems' figures for each row. Zero stands for no result.
	Values [][2]float64
}

// The layout, in pixels.
const (
	rowHeight, barHeight   = 42, 16
	top, left              = 64, 110
	panelWidth, longestBar = 360, 220
)

const textColour, lossColour = "#000", "#c62828"

var barColours = [2]string{"#0b6e99", "#b8bcc4"}

type canvas struct{ strings.Builder }

func (c *canvas) text(x, y int, colour, text string) {
	fmt.Fprintf(c, "<text x=\"%d\" y=\"%d\" fill=\"%s\">%s</text>\n", x, y, colour, html.EscapeString(text))
}

func (c *canvas) bar(x, y, width, system int) {
	fmt.Fprintf(c, "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\" fill=\"%s\"/>\n", x, y, width, barHeight, barColours[system])
}

// SVG draws the chart. Each pair has a scale of its own, so that a loss on a slow
// row is as large as a win on a fast one. Its ratio follows it, in red for a loss.
func (c Chart) SVG() string {
	var svg canvas
	fmt.Fprintf(&svg, "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" font-family=\"sans-serif\" font-size=\"13\">\n",
		left+panelWidth*len(c.Panels), top+rowHeight*len(c.Rows))
	svg.WriteString("<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n")
	for system, name := range c.Systems {
		svg.bar(left+130*system, 8, barHeight, system)
		svg.text(left+130*system+22, 21, textColour, name)
	}
	svg.text(left+panelWidth, 21, textColour, "Each pair has its own scale. A loss is red.")
	for row, name := range c.Rows {
		svg.text(10, top+rowHeight*row+20, textColour, name)
	}
	for i, panel := range c.Panels {
		svg.text(left+panelWidth*i, top-12, textColour, panel.Title)
		for row, pair := range panel.Values {
			svg.pair(left+panelWidth*i, top+rowHeight*row, pair, panel.LowerIsBetter)
		}
	}
	return svg.String() + "</svg>\n"
}

func (c *canvas) pair(x, y int, values [2]float64, lowerIsBetter bool) {
	for system, value := range values {
		barY := y + barHeight*system
		if value == 0 {
			c.text(x, barY+13, lossColour, "no result")
			continue
		}
		width := int(longestBar * value / max(values[0], values[1]))
		c.bar(x, barY, width, system)
		c.text(x+width+5, barY+13, textColour, fmt.Sprintf("%.0f", value))
	}
	if values[0] == 0 || values[1] == 0 {
		return
	}
	ratio, colour := values[0]/values[1], textColour
	if lowerIsBetter && ratio > 1 || !lowerIsBetter && ratio < 1 {
		colour = lossColour
	}
	c.text(x+longestBar+55, y+20, colour, fmt.Sprintf("%.2f×", ratio))
}
