package backup

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/ledger"
	"github.com/chela/chela/kernel/internal/store"
)

// Verify reads a whole archive, and checks its database and its ledger on a copy in scratch, or
// without that in the system's folder for temporary files.
func Verify(ctx context.Context, archive, scratch string) (*Report, error) {
	r, err := open(ctx, archive)
	if err != nil {
		return nil, err
	}
	defer r.file.Close()
	dir, err := os.MkdirTemp(scratch, "chela-verify-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	err = r.each(func(h *tar.Header, content io.Reader) error {
		if h.Typeflag == tar.TypeReg && (h.Name == "state/"+store.FileName || h.Name == ledger.KeyFile(config.Paths{State: "state"})) {
			return extract(root, h.Name, h, content)
		}
		return nil
	})
	if err == nil {
		err = examine(ctx, filepath.Join(dir, "state"), &r.Report)
	}
	return &r.Report, err
}

// withLedger opens the database of an extracted state folder, which brings its schema up to date.
func withLedger(ctx context.Context, state string, use func(*store.Store, *ledger.Ledger) error) error {
	db, err := store.Open(ctx, state)
	if err != nil {
		return err
	}
	l, err := ledger.Open(ctx, db, config.Paths{State: state})
	if err == nil {
		err = use(db, l)
	}
	return errors.Join(err, db.Close())
}

// examine fails for a damaged database. A ledger that does not verify is evidence, and worth keeping.
func examine(ctx context.Context, state string, report *Report) error {
	err := withLedger(ctx, state, func(db *store.Store, l *ledger.Ledger) error {
		if err := db.Check(ctx); err != nil {
			return err
		}
		head, err := db.LedgerHead()
		if err != nil {
			return err
		}
		report.LedgerHead = ledger.Mark{Seq: head.Seq, Hash: head.Hash}
		_, err = l.Verify(ctx, ledger.Expect{})
		if fault, ok := errors.AsType[*ledger.Fault](err); ok {
			report.note("The ledger does not verify: %v.", fault)
			return nil
		}
		return err
	})
	if errors.Is(err, store.ErrDamaged) {
		return fmt.Errorf("the database was damaged when it was copied; an earlier backup may have a sound one (%s)", strings.TrimSuffix(err.Error(), ": "+store.ErrDamaged.Error()))
	}
	return err
}
