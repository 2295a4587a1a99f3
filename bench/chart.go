package main

import (
	"fmt"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"
)

// drawChart plots the time of each contender's page by its offset.
func drawChart(file string, results map[string][]result) error {
	p := plot.New()
	p.X.Label.Text, p.Y.Label.Text = "offset", "ms"
	p.X.Scale, p.Y.Scale = plot.LogScale{}, plot.LogScale{}
	p.X.Tick.Marker, p.Y.Tick.Marker = plot.LogTicks{Prec: 7}, plot.LogTicks{Prec: 7}
	p.Legend.Top, p.Legend.Left = true, true
	var lines []any
	for i, who := range results[fmt.Sprint(adminPageAt, offsets[0])] {
		if strings.HasPrefix(who.contender, floor) {
			continue
		}
		var points plotter.XYs
		for _, offset := range offsets {
			if measured := results[fmt.Sprint(adminPageAt, offset)]; measured != nil {
				points = append(points, plotter.XY{X: float64(offset), Y: measured[i].milliseconds})
			}
		}
		lines = append(lines, who.contender, points)
	}
	if lines == nil {
		return fmt.Errorf("-chart needs the comparisons %q", adminPageAt)
	}
	if err := plotutil.AddLinePoints(p, lines...); err != nil {
		return err
	}
	return p.Save(20*vg.Centimeter, 12*vg.Centimeter, file)
}
