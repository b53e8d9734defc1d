// Package api owns the admin API of a fleet's server: its routes, its JSON, and a client.
//
// A request carries "Authorization: Bearer TOKEN". A GET takes its request as query
// parameters, and a POST as a JSON body. A refusal is an [Error]. Times are RFC 3339, and one
// that has not happened is left out. Lists are never null. Within a version, JSON only gains fields.
package api

// Prefix starts the path of every route.
const Prefix = "/api/v1"

// Route is one call, with the types of its request and its answer.
type Route[Request, Answer any] struct {
	Method, Path string
	// Needs is the least role that may make the call.
	Needs Role
}

// The routes.
var (
	GetOverview = Route[None, Overview]{"GET", "/overview", Reader}
	// CreateSession gives a short-lived token with the caller's name and role, for a browser.
	CreateSession = Route[None, NewToken]{"POST", "/sessions", Reader}
	// EndSession ends the caller's token if that is a session, and otherwise does nothing.
	EndSession = Route[None, None]{"POST", "/sessions/end", Reader}

	ListTokens  = Route[None, List[Token]]{"GET", "/tokens", Admin}
	CreateToken = Route[TokenRequest, NewToken]{"POST", "/tokens", Admin}
	RevokeToken = Route[Named, None]{"POST", "/tokens/revoke", Admin}

	ListInvites  = Route[None, List[Invite]]{"GET", "/invites", Reader}
	CreateInvite = Route[InviteRequest, NewInvite]{"POST", "/invites", Admin}
	RevokeInvite = Route[IDs, None]{"POST", "/invites/revoke", Admin}

	ListGateways  = Route[Selector, List[Gateway]]{"GET", "/gateways", Reader}
	GetGateway    = Route[Named, GatewayDetail]{"GET", "/gateways/detail", Reader}
	LabelGateway  = Route[Labelling, Gateway]{"POST", "/gateways/label", Admin}
	RevokeGateway = Route[Named, Gateway]{"POST", "/gateways/revoke", Admin}

	GetPolicy      = Route[Version, Document]{"GET", "/policy", Reader}
	ListPolicies   = Route[None, List[Document]]{"GET", "/policy/versions", Reader}
	TestPolicy     = Route[Trial, Replay]{"POST", "/policy/test", Reader}
	ApplyPolicy    = Route[Draft, Published]{"POST", "/policy", Admin}
	RollbackPolicy = Route[Rollback, Published]{"POST", "/policy/rollback", Admin}

	QueryLedger = Route[Query, Page]{"GET", "/ledger", Reader}
	// ExportLedger answers with a file, and breaks the connection if it cannot finish.
	ExportLedger = Route[Export, None]{"GET", "/ledger/export", Reader}

	ListAlerts        = Route[AlertFilter, List[Alert]]{"GET", "/alerts", Reader}
	AcknowledgeAlerts = Route[IDs, None]{"POST", "/alerts/acknowledge", Admin}

	ListGrants = Route[GrantFilter, List[Grant]]{"GET", "/grants", Reader}
	EndGrants  = Route[GrantOrder, None]{"POST", "/grants/end", Admin}

	GetDrift      = Route[Selector, DriftReport]{"GET", "/drift", Reader}
	GetBaseline   = Route[Version, Document]{"GET", "/baseline", Reader}
	ApplyBaseline = Route[Draft, Published]{"POST", "/baseline", Admin}
	// CaptureBaseline drafts a baseline from one gateway's report, and changes nothing.
	CaptureBaseline = Route[Named, Draft]{"GET", "/baseline/capture", Reader}

	ListHistory = Route[HistoryFilter, List[Action]]{"GET", "/history", Reader}
)
