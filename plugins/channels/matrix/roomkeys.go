package matrix

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"maunium.net/go/mautrix/crypto/goolm/session"
	"maunium.net/go/mautrix/crypto/olm"

	"github.com/chela/chela/plugins/internal/chat"
	"github.com/chela/chela/plugins/internal/statefile"
)

const (
	// A room's settings can only shorten these, which are the specification's defaults.
	maxSessionMessages = 100
	maxSessionAge      = 7 * 24 * time.Hour
	// keepRoomKeys is for how long a key is kept after its last new message.
	keepRoomKeys = 180 * 24 * time.Hour
	// maxReadEvents bounds a key's record, for a sender who never changes it.
	maxReadEvents = 1000
)

var (
	// errNoKey may pass, and errUnreadable will not.
	errNoKey         = errors.New("the sender has not shared the key")
	errUnreadable    = errors.New("it cannot be decrypted")
	errEncryptionOff = fmt.Errorf("%w: encryption is off for this account", errUnreadable)
)

// rotation is how long a room lets one session be used.
type rotation struct {
	Messages uint  `json:"rotation_period_msgs"`
	Millis   int64 `json:"rotation_period_ms"`
}

type megolmContent struct {
	Algorithm  string `json:"algorithm"`
	Ciphertext string `json:"ciphertext"`
	Session    string `json:"session_id"`
	SenderKey  string `json:"sender_key"`
	Device     string `json:"device_id"`
	// Relation is in clear, for the server to follow threads and edits.
	Relation relation `json:"m.relates_to,omitzero"`
}

type megolmPayload struct {
	Type    string          `json:"type"`
	Room    string          `json:"room_id"`
	Content json.RawMessage `json:"content"`
}

// roomKey is a session by which one device writes to one room.
type roomKey struct {
	Pickle string
	// First is the earliest index that can be read.
	First             uint
	Identity, Signing string
	// Confirmed means that those keys were found among the sender's devices.
	Confirmed bool
	// Events maps each index that has been read to its event, so that a copy posted again is refused.
	Events map[uint]string
}

// outbound is this device's session in a room, and who holds its key.
type outbound struct {
	*session.MegolmOutboundSession
	began   time.Time
	holders map[peer]bool
}

// roomKeyFile includes the sender, so that nobody can claim another's session as their own.
func (d *device) roomKeyFile(roomID, sender, sessionID string) string {
	return filepath.Join(d.dir, "megolm", chat.Digest(roomID, sender, sessionID))
}

func (d *device) pruneRoomKeys() {
	files, _ := filepath.Glob(filepath.Join(d.dir, "megolm", "*"))
	for _, file := range files {
		if info, err := os.Stat(file); err == nil && time.Since(info.ModTime()) > keepRoomKeys {
			_ = os.Remove(file) // the next start tries again
		}
	}
}

// keep stores a room key, unless one that reaches as far back is known.
func (d *device) keep(from peer, roomID, sessionKey string) error {
	var s *session.MegolmInboundSession
	if err := parsing(func() (err error) { s, err = session.NewMegolmInboundSession([]byte(sessionKey)); return err }); err != nil {
		return fmt.Errorf("%w: %w", errUnreadable, err)
	}
	file := d.roomKeyFile(roomID, from.user, string(s.ID()))
	key := roomKey{Identity: from.identity, Signing: from.signing, Confirmed: from == d.self, Events: map[uint]string{}}
	if err := statefile.Load(file, &key); err != nil || key.Pickle != "" && (key.First <= uint(s.FirstKnownIndex()) || len(key.Events) >= maxReadEvents) {
		return err
	}
	pickle, err := s.Pickle([]byte(pickleKey))
	if err != nil {
		return err
	}
	key.Pickle, key.First = string(pickle), uint(s.FirstKnownIndex())
	return statefile.Save(file, key)
}

func (k *roomKey) decrypt(ciphertext string) (plaintext []byte, index uint, _ error) {
	err := parsing(func() error {
		s, err := session.MegolmInboundSessionFromPickled([]byte(k.Pickle), []byte(pickleKey))
		if err == nil {
			plaintext, index, err = s.Decrypt([]byte(ciphertext))
		}
		return err
	})
	return plaintext, index, err
}

// record notes an index as read. Those that there is no room to remember can be read no more.
func (k *roomKey) record(index uint, event string) {
	if k.Events[index] = event; len(k.Events) > maxReadEvents {
		oldest := slices.Min(slices.Collect(maps.Keys(k.Events)))
		delete(k.Events, oldest)
		k.First = oldest + 1
	}
}

// decrypt returns the event that an encrypted one holds, once sure that its sender wrote it for this room.
func (d *device) decrypt(ctx context.Context, roomID string, e event) (event, error) {
	content := contentOf[megolmContent](e)
	if content.Algorithm != megolmAlgorithm {
		return event{}, fmt.Errorf("%w: it was deleted, or its algorithm is unknown", errUnreadable)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	var key roomKey
	file := d.roomKeyFile(roomID, e.Sender, content.Session)
	if err := statefile.Load(file, &key); err != nil || key.Pickle == "" {
		return event{}, cmp.Or(err, errNoKey)
	}
	if err := d.confirm(ctx, e.Sender, &key); err != nil {
		return event{}, err
	}
	plaintext, index, err := key.decrypt(content.Ciphertext)
	var payload megolmPayload
	switch first, read := key.Events[index]; {
	case errors.Is(err, olm.ErrUnknownMessageIndex):
		return event{}, errNoKey
	case err != nil:
		return event{}, fmt.Errorf("%w: %w", errUnreadable, err)
	case !chat.Decode(plaintext, &payload) || payload.Room != roomID || index < key.First || read && first != e.ID:
		return event{}, fmt.Errorf("%w: it is a copy of another message", errUnreadable)
	case !read:
		key.record(index, e.ID)
		if err := statefile.Save(file, key); err != nil {
			return event{}, err
		}
	}
	e.Type, e.Content = payload.Type, payload.Content
	if content.Relation != (relation{}) {
		m := contentOf[message](e)
		m.Relation = content.Relation
		e.Content = marshal(m)
	}
	return e, nil
}

func (d *device) confirm(ctx context.Context, sender string, key *roomKey) error {
	if key.Confirmed {
		return nil
	}
	delete(d.peers, sender) // the device may be newer than the list
	peers, err := d.devicesOf(ctx, sender)
	if key.Confirmed = slices.ContainsFunc(peers, func(p peer) bool { return p.identity == key.Identity && p.signing == key.Signing }); err == nil && !key.Confirmed {
		return fmt.Errorf("%w from a device of theirs", errNoKey)
	}
	return err
}

// encrypt first gives the key to each member's devices. When one has gone, it begins a new session.
func (d *device) encrypt(ctx context.Context, r room, kind string, m message) (megolmContent, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	var users []string
	for user, member := range r.members {
		if member.Membership == "join" || !r.joinedOnly {
			users = append(users, user)
		}
	}
	peers, err := d.devicesOf(ctx, users...)
	if err != nil {
		return megolmContent{}, err
	}
	s := d.outbound[r.id]
	if s == nil || s.spent(r.rotation, peers) {
		s = &outbound{began: time.Now(), holders: map[peer]bool{}}
		if s.MegolmOutboundSession, err = session.NewMegolmOutboundSession(); err == nil {
			err = d.keep(d.self, r.id, s.Key())
		}
		if err != nil {
			return megolmContent{}, err
		}
		d.outbound[r.id] = s
	}
	told, err := d.tell(ctx, slices.DeleteFunc(peers, func(p peer) bool { return p == d.self || s.holders[p] }), typeRoomKey, object{
		"algorithm": megolmAlgorithm, "room_id": r.id, "session_id": s.ID(), "session_key": s.Key(),
	})
	if err != nil {
		delete(d.outbound, r.id) // it is unknown who got the key
		return megolmContent{}, err
	}
	for _, p := range told {
		s.holders[p] = true
	}
	ciphertext, err := s.Encrypt(marshal(megolmPayload{kind, r.id, marshal(m)}))
	return megolmContent{megolmAlgorithm, string(ciphertext), string(s.ID()), d.self.identity, d.self.id, m.Relation}, err
}

func (s *outbound) spent(limit rotation, peers []peer) bool {
	staying := 0
	for _, p := range peers {
		if s.holders[p] {
			staying++
		}
	}
	age := time.Since(s.began)
	return staying < len(s.holders) || age > maxSessionAge || limit.Millis > 0 && age.Milliseconds() > limit.Millis ||
		s.MessageIndex() >= min(cmp.Or(limit.Messages, maxSessionMessages), maxSessionMessages)
}
