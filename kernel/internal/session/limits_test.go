package session

import (
	"errors"
	"fmt"
	"testing"
)

func TestLimitOfAllQueues(t *testing.T) {
	m := NewManager(nil, nil, "", nil)
	for i := range 16384 {
		slot, err := m.Reserve(t.Context(), fmt.Sprint(i))
		if err != nil {
			t.Fatal(err)
		}
		defer slot.Release()
	}
	if _, err := m.Reserve(t.Context(), "another"); !errors.Is(err, ErrBusy) {
		t.Errorf("got %v", err)
	}
}
