package ssh

import (
	"testing"

	"github.com/chela/chela/sdk/worker"
)

func TestWorkersSpreadOverTheHosts(t *testing.T) {
	req := &worker.CreateRequest{Profile: worker.Profile{Settings: []byte(
		`{"user": "dev", "desktop": true, "hosts": [{"host": "a", "hostKey": "A"}, {"host": "b", "user": "ci", "hostKey": "B"}]}`)}}
	for _, want := range []string{"dev@a A", "ci@b B", "dev@a A"} {
		m, err := provider{}.Create(t.Context(), req)
		if got := m.User + "@" + m.Host + " " + m.HostKey; err != nil || got != want {
			t.Fatalf("got %s, %v; want %s", got, err, want)
		}
		req.InUse = append(req.InUse, m)
	}
	req.Profile.Settings = []byte(`{"host": "a", "user": "dev"}`)
	if _, err := (provider{}).Create(t.Context(), req); err == nil {
		t.Error("a host without a key was accepted")
	}
}
