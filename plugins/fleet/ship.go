package fleet

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/chela/chela/plugins/fleet/wire"
	"github.com/chela/chela/sdk/hostcall"
	"github.com/chela/chela/sdk/ledger"
)

const (
	// compareSeconds is how often heads are compared while nothing happens.
	compareSeconds = 60
	// grantsEvery resends an unchanged list, and minGrantsGap keeps a grant in constant use from
	// resending it for each call.
	grantsEvery  = 5 * time.Minute
	minGrantsGap = time.Second
)

// shipper sends the ledger. The server alone says how far it has got, so nothing is lost or stored
// twice when either side dies between a batch and its answer.
type shipper struct {
	*member
	// agreed means that the server's last answer was this gateway's head.
	agreed bool
}

func (s *shipper) step(ctx context.Context) error {
	cursor := hostcall.LedgerCursor{After: s.cache.current().Cursor}
	if s.agreed {
		cursor.WaitSeconds = compareSeconds
	}
	s.agreed = false
	page, err := hostcall.FollowLedger.Call(ctx, "", cursor)
	if err != nil {
		return err
	}
	s.mu.Lock()
	s.head = page.Head.Seq
	s.mu.Unlock()
	if slices.ContainsFunc(page.Lines, touchesGrant) {
		s.resendGrants()
	}
	ack, err := wire.PushLedger.Call(ctx, s.client, wire.Batch{After: cursor.After, Lines: page.Lines, Head: page.Head})
	if err != nil {
		return err
	}
	s.cache.change(func(h *held) { h.Cursor = ack.Cursor })
	if s.agreed = ack.Cursor == page.Head; !s.agreed && ack.Cursor == cursor.After {
		return fmt.Errorf("the server stays at entry %d, and this gateway's ledger ends at entry %d; see the fleet's alerts", ack.Cursor.Seq, page.Head.Seq)
	}
	return nil
}

// touchesGrant reports whether an entry gives, uses or ends a grant.
func touchesGrant(line string) bool {
	record, err := ledger.Parse(line)
	return err == nil && strings.HasPrefix(record.Rule, "grant ")
}

func (m *member) resendGrants() {
	select {
	case m.grantsChanged <- struct{}{}:
	default:
	}
}

// grantLister sends the standing grants.
type grantLister struct {
	*member
	sent bool
}

func (l *grantLister) step(ctx context.Context) error {
	if l.sent {
		pause(ctx, minGrantsGap)
		select {
		case <-l.grantsChanged:
		case <-time.After(grantsEvery):
		case <-ctx.Done():
		}
	}
	l.sent = false
	standing, err := hostcall.ListGrants.Call(ctx, "", hostcall.None{})
	if err != nil {
		return err
	}
	grants := make([]wire.Grant, len(standing))
	for i, g := range standing {
		grants[i] = wire.Grant{
			ID: g.ID, Agent: g.AgentID, Tool: g.Tool, Source: g.Source, Request: g.Request, Broad: g.Broad, RequestedBy: g.RequestedBy,
			GrantedBy: g.GrantedBy, GrantedAt: g.GrantedAt, ExpiresAt: g.ExpiresAt, LastUsedAt: g.LastUsedAt, Uses: g.Uses,
		}
	}
	_, err = wire.PushGrants.Call(ctx, l.client, wire.Grants{Grants: grants})
	l.sent = err == nil
	return err
}
