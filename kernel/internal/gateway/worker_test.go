package gateway

import (
	"encoding/base64"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/chela/chela/kernel/internal/identity"
	"github.com/chela/chela/kernel/internal/sandbox"
)

func TestWorkerSessionSeesImagesAndSavesNoFile(t *testing.T) {
	r := newRig(t, basics, settings{telegram: `dmPolicy: "allowlist", allowFrom: [1]`})
	attached := map[string]identity.Worker{"agent:main:main": {ID: "far", Dir: "/srv/work"}}
	if err := errors.Join(sandbox.SaveAttached(r.paths, attached), r.Reload(t.Context())); err != nil {
		t.Fatal(err)
	}
	r.chat.Post(r.chat.Attach(1, 1, "what is it?", "", []byte(pngHead+"pixels")))
	wantText(t, string(r.model.Next().Body), "is not saved", "data:image/png;base64,"+base64.StdEncoding.EncodeToString([]byte(pngHead+"pixels")))
	r.wantReply(1)
	r.chat.Post(r.chat.Attach(1, 1, "", "false.png", []byte("only text")))
	r.wantReply(1, "could not be fetched", "on a cloud worker")
	if _, err := os.Stat(filepath.Join(r.config().Agents[0].Workspace, "media")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("something was saved on the host: %v", err)
	}
}
