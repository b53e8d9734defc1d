// Package metrics keeps numbers, and writes them in Prometheus's text format. The official client
// would add its size and its initialisers to every plugin process.
//
// A series lives as long as its set, so a label's values must come from the config or the code,
// never from a sender or a model.
package metrics

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// Family describes a metric. Type is "counter", "gauge" or "histogram".
type Family struct {
	Name, Type, Help string
	// Buckets are a histogram's upper bounds, ascending.
	Buckets []float64
}

// Set holds series. Its zero value is empty, and a nil Set drops what it is given.
type Set struct {
	mu       sync.Mutex
	families map[*Family]map[string]*series
}

type series struct {
	sum float64
	// atMost has a count for each bucket, and one for infinity.
	atMost []uint64
}

var labelEscaper = sync.OnceValue(func() *strings.Replacer { return strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`) })

// Add adds to a series, or for a histogram records one observation. Labels alternate names and values.
func (s *Set) Add(family *Family, value float64, labels ...string) {
	if s == nil {
		return
	}
	var key string
	for pair := range slices.Chunk(labels, 2) {
		key += pair[0] + `="` + labelEscaper().Replace(pair[1]) + `",`
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.families == nil {
		s.families = map[*Family]map[string]*series{}
	}
	if s.families[family] == nil {
		s.families[family] = map[string]*series{}
	}
	one := s.families[family][key]
	if one == nil {
		one = &series{atMost: make([]uint64, len(family.Buckets)+1)}
		s.families[family][key] = one
	}
	one.sum += value
	first, _ := slices.BinarySearch(family.Buckets, value)
	for i := first; i < len(one.atMost); i++ {
		one.atMost[i]++
	}
}

// Append appends the set's text, sorted by name.
func (s *Set) Append(page []byte) []byte {
	line := func(name, labels string, value float64) {
		if labels != "" {
			name += "{" + strings.TrimSuffix(labels, ",") + "}"
		}
		page = fmt.Appendf(page, "%s %s\n", name, strconv.FormatFloat(value, 'f', -1, 64))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, family := range slices.SortedFunc(maps.Keys(s.families), func(a, b *Family) int { return strings.Compare(a.Name, b.Name) }) {
		page = fmt.Appendf(page, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", family.Name, family.Help, family.Type)
		for _, labels := range slices.Sorted(maps.Keys(s.families[family])) {
			one := s.families[family][labels]
			if family.Buckets == nil {
				line(family.Name, labels, one.sum)
				continue
			}
			for i, bound := range slices.Concat(family.Buckets, []float64{math.Inf(1)}) {
				line(family.Name+"_bucket", fmt.Sprintf(`%sle="%g"`, labels, bound), float64(one.atMost[i]))
			}
			line(family.Name+"_sum", labels, one.sum)
			line(family.Name+"_count", labels, float64(one.atMost[len(family.Buckets)]))
		}
	}
	return page
}
