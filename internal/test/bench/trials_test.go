package bench

import (
	"testing"

	"github.com/millrace/millrace/internal/test/apptest"
)

func TestTheBestMedianOfTheCorrectVariantsWins(t *testing.T) {
	rates := map[string][]float64{
		"wrong": {900}, "lucky once": {110, 90, 92}, "steady": {80, 100, 101}, "behind": {75, 76}, "far behind": {30}, "cut short": {0},
	}
	trials := rank([]string{"wrong", "lucky once", "steady", "behind", "far behind", "cut short"},
		func(variant string, toStay float64) (float64, error) {
			perCPU := rates[variant][0]
			rates[variant] = rates[variant][1:]
			if variant == "wrong" && perCPU > toStay {
				return 0, errWrongOutput
			}
			return perCPU, nil
		})
	apptest.Equal(t, trials, []Trial{
		{Variant: "steady", PerCPU: []float64{80, 100, 101}},
		{Variant: "lucky once", PerCPU: []float64{110, 90, 92}},
		{Variant: "behind", PerCPU: []float64{75, 76}},
		{Variant: "far behind", PerCPU: []float64{30}},
		{Variant: "cut short", PerCPU: []float64{0}},
		{Variant: "wrong", PerCPU: []float64{0}, Problem: "wrong output"},
	})
}
