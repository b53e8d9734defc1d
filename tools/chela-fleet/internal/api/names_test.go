package api

import (
	"fmt"
	"strings"
	"testing"
)

func TestFleetLimitOfLabels(t *testing.T) {
	labels := map[string]string{}
	for i := range 32 {
		labels[fmt.Sprint("key", i)] = strings.Repeat("v", 63)
	}
	if err := CheckLabels(labels); err != nil {
		t.Fatal(err)
	}
	labels["another"] = "v"
	for want, labels := range map[string]map[string]string{"the limit is 32": labels, "1 to 63": {"key": strings.Repeat("v", 64)}} {
		if err := CheckLabels(labels); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}
