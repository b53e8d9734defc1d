package store

import (
	"context"
	"fmt"
	"strings"
)

// Check reads the whole database, and says what is damaged in it.
func (s *Store) Check(ctx context.Context) error {
	faults, err := all(ctx, s.reader, column[string], "PRAGMA quick_check(3)")
	if text := strings.Join(faults, "; "); err == nil && text != "ok" {
		return fmt.Errorf("%s: %w", strings.NewReplacer("*** in database main ***\n", "", "\n", "; ").Replace(text), ErrDamaged)
	}
	return err
}
