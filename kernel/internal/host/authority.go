package host

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/identity"
	"github.com/chela/chela/kernel/internal/policy"
	"github.com/chela/chela/kernel/internal/sandbox"
	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/hostcall"
)

const (
	// keyFile seals kept authorities. Removing it voids them all.
	keyFile    = "authority.key"
	keptPrefix = "kept1."
	// coolOff is the age at which a kept authority starts a new chain of turns: a reminder that sets
	// the next one is no loop.
	coolOff = 10 * time.Minute
)

var (
	errNotOwner = errors.New("only owners may do that, and the sender is not in commands.ownerAllowFrom")
	errStale    = errors.New("the run handle is stale: it works only until the call that carried it returns")
)

// caller is a plugin with the authority that it has shown, judged under snap.
type caller struct {
	// Run has no agent or session when the authority is the plugin's own, or an API client's.
	identity.Run
	plugin string
	snap   *config.Snapshot
	// own marks the plugin's own authority. The next two are set for that of a call that is under way.
	own            bool
	handle, callID string
	// keptAt is set for a kept authority.
	keptAt time.Time
}

// trusted reports whether the caller may reach beyond its own session and conversation.
func (c caller) trusted() bool { return c.own || c.Sender.Owner && c.Depth == 0 }

func (m *Methods) identify(plugin, authority string) (c caller, err error) {
	c = caller{plugin: plugin, snap: m.Config(), own: authority == ""}
	switch sealed, kept := strings.CutPrefix(authority, keptPrefix); {
	case c.own:
		c.Sender = identity.Plugin(plugin)
	case kept:
		if c.Run, c.keptAt, err = m.unseal(plugin, sealed); err != nil {
			return c, err
		}
	default:
		var live bool
		if c.Run, c.callID, live = m.Gate.Lent(plugin, authority); !live {
			return c, errStale
		}
		c.handle, c.Limits.Demoted = authority, !c.Sender.Owner
	}
	c.Sender.Owner = !c.Limits.Demoted && policy.IsOwner(c.snap, c.Sender)
	if c.AgentID != "" {
		if _, ok := c.snap.Agent(c.AgentID); !ok {
			return c, fmt.Errorf("agent %q is no longer in the config", c.AgentID)
		}
		c.Limits.Sandboxed, c.Limits.Worker = sandbox.Active(c.snap, c.Run), sandbox.WorkerOf(c.snap, c.Run)
	}
	if !c.Sender.Operator && c.Sender.Channel != identity.PluginChannel {
		if err := m.Delivery.Admits(c.Sender, c.Conversation); err != nil {
			return c, fmt.Errorf("%s may no longer use this agent: %w", c.Sender, err)
		}
	}
	return c, nil
}

// keptRun is what a kept authority holds. Plugins store it, so fields are only ever added.
type keptRun struct {
	AgentID      string                `json:"agentId,omitempty"`
	SessionKey   string                `json:"sessionKey,omitempty"`
	Sender       identity.Sender       `json:"sender"`
	Conversation identity.Conversation `json:"conversation,omitzero"`
	Depth        int                   `json:"depth,omitempty"`
	Limits       identity.Limits       `json:"limits,omitzero"`
	At           time.Time             `json:"at"`
}

func (m *Methods) keep(_ context.Context, c caller, _ hostcall.None) (sdk.Authority, error) {
	if c.own {
		return "", nil
	}
	s, err := m.seal()
	if err != nil {
		return "", err
	}
	plain, err := json.Marshal(keptRun{c.AgentID, c.SessionKey, c.Sender, c.Conversation, c.Depth, c.Limits, time.Now()})
	return sdk.Authority(keptPrefix + base64.RawURLEncoding.EncodeToString(s.Seal(nil, nil, plain, []byte(c.plugin)))), err
}

func (m *Methods) unseal(plugin, sealed string) (none identity.Run, at time.Time, _ error) {
	s, err := m.seal()
	if err != nil {
		return none, at, err
	}
	data, err := base64.RawURLEncoding.DecodeString(sealed)
	if err == nil {
		data, err = s.Open(nil, nil, data, []byte(plugin))
	}
	var k keptRun
	if err != nil || json.Unmarshal(data, &k) != nil {
		return none, at, fmt.Errorf("this gateway did not give plugin %q that authority, or %s has been replaced since", plugin, keyFile)
	}
	if time.Since(k.At) > coolOff {
		k.Limits.Hops = 0
	}
	return identity.Run{AgentID: k.AgentID, SessionKey: k.SessionKey, Sender: k.Sender, Conversation: k.Conversation, Depth: k.Depth, Limits: k.Limits}, k.At, nil
}

type sealer struct{ cipher.AEAD }

func openSealer(paths config.Paths) (*sealer, error) {
	path := filepath.Join(paths.State, keyFile)
	key, err := os.ReadFile(path)
	// A crash while the key was written leaves it empty, before anything was sealed with it.
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(key) == 0 {
		key, err = createKey(path)
	}
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, fmt.Errorf("%s is damaged; restore it, or remove it and create the scheduled jobs again", path)
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	return &sealer{aead}, err
}

func createKey(path string) ([]byte, error) {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	key := make([]byte, 32)
	_, _ = rand.Read(key) // It never fails.
	_, err = f.Write(key)
	return key, errors.Join(err, f.Sync(), f.Close())
}
