package metrics

import "testing"

func TestTextFormat(t *testing.T) {
	calls := &Family{Name: "calls_total", Type: "counter", Help: "Calls."}
	waits := &Family{Name: "wait_seconds", Type: "histogram", Help: "Waits.", Buckets: []float64{0.5, 2}}
	var set Set
	set.Add(waits, 0.5)
	set.Add(waits, 3)
	set.Add(calls, 1, "who", "a \"b\"\\\n", "how", "x")
	set.Add(calls, 2, "who", "a \"b\"\\\n", "how", "x")
	const want = `# HELP calls_total Calls.
# TYPE calls_total counter
calls_total{who="a \"b\"\\\n",how="x"} 3
# HELP wait_seconds Waits.
# TYPE wait_seconds histogram
wait_seconds_bucket{le="0.5"} 1
wait_seconds_bucket{le="2"} 1
wait_seconds_bucket{le="+Inf"} 2
wait_seconds_sum 3.5
wait_seconds_count 2
`
	if got := string(set.Append(nil)); got != want {
		t.Errorf("got:\n%s", got)
	}
}
