package workboard

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/chela/chela/plugins/internal/statefile"
	"github.com/chela/chela/sdk"
)

const (
	changedEvent = "plugin.workboard.changed"
	boardFile    = "board.json"
	// maxBoardBytes lets the whole board travel in one message to the gateway.
	maxBoardBytes = 3 << 20
)

// board keeps the cards in one file, in the order in which the columns show them.
type board struct{ mu sync.Mutex }

type stored struct {
	Cards []card `json:"cards"`
}

type filter struct {
	Status  string `json:"status,omitempty" jsonschema:"Only the cards in this column"`
	AgentID string `json:"agentId,omitempty" jsonschema:"Only the cards assigned to this agent"`
	Label   string `json:"label,omitempty" jsonschema:"Only the cards with this label"`
}

type place struct {
	ID     string `json:"id"`
	Status string `json:"status" jsonschema:"triage, backlog, todo, scheduled, ready, running, review, blocked or done"`
	Before string `json:"before,omitempty" jsonschema:"The id of the card to put it above; by default it goes last"`
}

func list(ctx context.Context, f filter) ([]card, error) {
	if err := oneOf("status", f.Status, statuses()); f.Status != "" && err != nil {
		return nil, err
	}
	cards, err := load(sdk.HostFrom(ctx).DataDir())
	return slices.DeleteFunc(cards, func(c card) bool {
		return f.Status != "" && c.Status != f.Status || f.AgentID != "" && c.AgentID != f.AgentID || f.Label != "" && !slices.Contains(c.Labels, f.Label)
	}), err
}

func find(cards []card, id string) (int, error) {
	i := slices.IndexFunc(cards, func(c card) bool { return c.ID == id })
	if i < 0 {
		return 0, fmt.Errorf("there is no card %.40q; it may have been deleted, so list the cards again", id)
	}
	return i, nil
}

func (b *board) create(ctx context.Context, author string, f fields) (card, error) {
	now := time.Now().UnixMilli()
	c := card{ID: strings.ToLower(rand.Text()[:10]), Status: "todo", Priority: "normal", Labels: []string{}, CreatedBy: author, CreatedAt: now, UpdatedAt: now}
	if err := errors.Join(f.applyTo(&c), c.check()); err != nil {
		return c, err
	}
	return c, b.change(ctx, c.ID, func(cards []card) ([]card, error) { return append(cards, c), nil })
}

// edit changes one card. If that takes it to another column, it goes last there.
func (b *board) edit(ctx context.Context, id string, alter func(*card) error) (card, error) {
	return b.replace(ctx, id, func(c *card, others []card, at int) (int, error) {
		was := c.Status
		err := alter(c)
		if c.Status != was {
			at = len(others)
		}
		return at, err
	})
}

func (b *board) move(ctx context.Context, to place) (card, error) {
	return b.replace(ctx, to.ID, func(c *card, others []card, at int) (int, error) {
		switch c.Status = to.Status; to.Before {
		case "":
			return len(others), nil
		case c.ID:
			return at, nil
		}
		return find(others, to.Before)
	})
}

// replace takes a card out, and puts it back among the others where alter says.
func (b *board) replace(ctx context.Context, id string, alter func(c *card, others []card, at int) (int, error)) (c card, err error) {
	err = b.change(ctx, id, func(cards []card) ([]card, error) {
		at, err := find(cards, id)
		if err != nil {
			return nil, err
		}
		c = cards[at]
		cards, c.UpdatedAt = slices.Delete(cards, at, at+1), time.Now().UnixMilli()
		if at, err = alter(&c, cards, at); err != nil {
			return nil, err
		}
		return slices.Insert(cards, at, c), c.check()
	})
	return c, err
}

func (b *board) delete(ctx context.Context, id string) error {
	return b.change(ctx, id, func(cards []card) ([]card, error) {
		at, err := find(cards, id)
		if err != nil {
			return nil, err
		}
		return slices.Delete(cards, at, at+1), nil
	})
}

func (b *board) change(ctx context.Context, id string, alter func([]card) ([]card, error)) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	host := sdk.HostFrom(ctx)
	dir, err := os.Open(host.DataDir())
	if err != nil {
		return err
	}
	defer dir.Close()
	// During a reload, the old process finishes its calls beside the new one.
	if err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX); err != nil {
		return fmt.Errorf("cannot lock the board: %w", err)
	}
	cards, err := load(dir.Name())
	if err != nil {
		return err
	}
	if cards, err = alter(cards); err != nil {
		return err
	}
	if err := save(dir.Name(), cards); err != nil {
		return err
	}
	if err := host.Emit(context.WithoutCancel(ctx), changedEvent, cardID{id}); err != nil {
		host.Log().Warn("open pages were not told of a change", "error", err)
	}
	return nil
}

func load(dir string) ([]card, error) {
	file, board := filepath.Join(dir, boardFile), stored{Cards: []card{}}
	data, err := os.ReadFile(file)
	if err == nil {
		err = json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &board)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cannot read %s: %w; mend the file, or move it away to start a new board", file, err)
	}
	return board.Cards, nil
}

func save(dir string, cards []card) error {
	data, err := json.Marshal(stored{cards})
	if err != nil {
		return err
	}
	if len(data) > maxBoardBytes {
		return fmt.Errorf("the board would pass its limit of %d MiB; the operator must delete some cards first", maxBoardBytes>>20)
	}
	return statefile.Write(filepath.Join(dir, boardFile), data)
}
