package backup

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"

	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/ledger"
	"github.com/chela/chela/kernel/internal/sandbox"
	"github.com/chela/chela/sdk/manifest"
)

// keepWorkers carries over what has become of the cloud workers since the backup. Going back would
// forget machines that cost money, and put the sessions that were moved off this host back on it.
func (r *restoration) keepWorkers() error {
	root, err := os.OpenRoot(r.incoming)
	if err != nil {
		return err
	}
	defer root.Close()
	ours, _ := ledger.PublicKey(config.Paths{State: r.incoming})
	theirs, _ := ledger.PublicKey(r.paths)
	const keeper = "plugins/data/environments/"
	for _, name := range []string{sandbox.AttachedFile, keeper + "workers.json", keeper + manifest.StayUpFile} {
		live := filepath.Join(r.paths.State, name)
		if info, err := os.Stat(live); err != nil || ours == theirs && info.ModTime().Before(r.CreatedAt) {
			continue
		}
		data, err := os.ReadFile(live)
		if filepath.Ext(name) == ".json" && (err != nil || ours != theirs || !json.Valid(data)) {
			r.note("%s is damaged or another gateway's, and is only set aside; check `chela workers list --sweep`.", live)
		} else if err := errors.Join(root.MkdirAll(filepath.Dir(name), 0o700), root.WriteFile(name, data, 0o600)); err != nil {
			return err
		}
	}
	return nil
}
