package matrix

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"time"

	"maunium.net/go/mautrix/crypto/goolm/session"
	"maunium.net/go/mautrix/crypto/olm"
	"maunium.net/go/mautrix/id"

	"github.com/chela/chela/plugins/internal/chat"
	"github.com/chela/chela/plugins/internal/statefile"
)

const (
	maxSessionsPerPeer = 8
	// maxRemembered covers one batch, which the server repeats until the account has moved past it.
	maxRemembered = 100
	// mendEvery is the specification's limit on replacing a broken session.
	mendEvery = time.Hour
)

// olmContent is an encrypted message between two devices.
type olmContent struct {
	Algorithm string `json:"algorithm"`
	SenderKey string `json:"sender_key"`
	// Ciphertexts is keyed by the receiver's identity key.
	Ciphertexts map[string]olmCiphertext `json:"ciphertext"`
}

type olmCiphertext struct {
	Type id.OlmMsgType `json:"type"`
	Body string        `json:"body"`
}

// line is the Olm sessions with one device.
type line struct {
	// Pickles begins with the session to write in: the newest, or the one that last received.
	Pickles []string
	// Read holds digests of the last messages, none of which can be decrypted twice.
	Read []string
}

func (d *device) lineFile(identity string) string {
	return filepath.Join(d.dir, "olm", chat.Digest(d.self.identity, identity))
}

// promote saves a session as the line's first, in place of its older self at index i, if that is not -1.
func (d *device) promote(identity string, l line, i int, s olm.Session) error {
	pickle, err := s.Pickle([]byte(pickleKey))
	if err != nil {
		return err
	}
	if i >= 0 {
		l.Pickles = slices.Delete(l.Pickles, i, i+1)
	}
	l.Pickles = slices.Insert(l.Pickles[:min(len(l.Pickles), maxSessionsPerPeer-1)], 0, string(pickle))
	return statefile.Save(d.lineFile(identity), l)
}

// receive stores the room key that an event to this device may hold.
func (d *device) receive(ctx context.Context, e event) error {
	content := contentOf[olmContent](e)
	ciphertext, ours := content.Ciphertexts[d.self.identity]
	if e.Type != typeEncrypted || content.Algorithm != olmAlgorithm || !ours {
		return nil
	}
	var l line
	digest := chat.Digest(ciphertext.Body)
	if err := statefile.Load(d.lineFile(content.SenderKey), &l); err != nil || slices.Contains(l.Read, digest) {
		return err
	}
	var opened unlocked
	if err := parsing(func() (err error) { opened, err = d.unlock(l, content.SenderKey, ciphertext); return err }); err != nil {
		return fmt.Errorf("%w: %w", errUnreadable, errors.Join(err, d.mend(ctx, e.Sender, content.SenderKey)))
	}
	var payload object
	chat.Decode(opened.plaintext, &payload)
	if payload["sender"] != e.Sender || payload["recipient"] != d.self.user || textAt(payload, "recipient_keys", "ed25519") != d.self.signing {
		return fmt.Errorf("%w: it was written by or for someone else", errUnreadable)
	}
	// The room key is saved first. Once the ratchet has moved, the event cannot be read again.
	if payload["type"] == typeRoomKey && textAt(payload, "content", "algorithm") == megolmAlgorithm {
		from := peer{user: e.Sender, identity: content.SenderKey, signing: textAt(payload, "keys", "ed25519")}
		if err := d.keep(from, textAt(payload, "content", "room_id"), textAt(payload, "content", "session_key")); err != nil {
			return err
		}
	}
	l.Read = append(l.Read[max(0, len(l.Read)-maxRemembered+1):], digest)
	if err := d.promote(content.SenderKey, l, opened.index, opened.session); err != nil || opened.index >= 0 {
		return err
	}
	return errors.Join(d.olm.RemoveOneTimeKeys(opened.session), d.save())
}

// unlocked is a message's plaintext and its session, whose index in the line is -1 if it is new.
type unlocked struct {
	plaintext []byte
	session   olm.Session
	index     int
}

// unlock decrypts with one of the sessions, or with the new one that the message begins.
func (d *device) unlock(l line, sender string, c olmCiphertext) (unlocked, error) {
	for i, pickle := range l.Pickles {
		s, err := session.OlmSessionFromPickled([]byte(pickle), []byte(pickleKey))
		if err != nil {
			continue
		}
		if c.Type == id.OlmMsgTypePreKey {
			if matches, _ := s.MatchesInboundSessionFrom(sender, c.Body); !matches {
				continue
			}
		}
		if plaintext, err := s.Decrypt(c.Body, c.Type); err == nil || c.Type == id.OlmMsgTypePreKey {
			return unlocked{plaintext, s, i}, err
		}
	}
	if c.Type != id.OlmMsgTypePreKey {
		return unlocked{}, errors.New("no session with the sender fits it")
	}
	s, err := d.olm.NewInboundSessionFrom(new(id.Curve25519(sender)), c.Body)
	if err != nil {
		return unlocked{}, err
	}
	plaintext, err := s.Decrypt(c.Body, c.Type)
	return unlocked{plaintext, s, -1}, err
}

// mend begins a new session with a device whose message could not be read, as happens after either end
// is restored from a backup. The device then writes in that one.
func (d *device) mend(ctx context.Context, user, identity string) error {
	maps.DeleteFunc(d.mended, func(_ peer, when time.Time) bool { return time.Since(when) > mendEvery })
	peers, err := d.devicesOf(ctx, user)
	i := slices.IndexFunc(peers, func(p peer) bool { return p.identity == identity && d.mended[p].IsZero() })
	if i < 0 {
		return err
	}
	p := peers[i]
	d.mended[p] = time.Now()
	// It may have missed this end's room keys too.
	maps.DeleteFunc(d.outbound, func(_ string, s *outbound) bool { return s.holders[p] })
	if err := d.dial(ctx, []peer{p}); err != nil {
		return err
	}
	_, err = d.tell(ctx, []peer{p}, "m.dummy", object{})
	return err
}

// dial begins a session with each device that has a one-time key to spare.
func (d *device) dial(ctx context.Context, peers []peer) error {
	if len(peers) == 0 {
		return nil
	}
	claims := nested{}
	for _, p := range peers {
		claims.set(p, oneTimeKeyType)
	}
	var claimed struct {
		Keys map[string]map[string]map[string]object `json:"one_time_keys"`
	}
	if err := d.call(ctx, http.MethodPost, path("keys", "claim"), object{"one_time_keys": claims, "timeout": remoteWaitMS}, &claimed); err != nil {
		return err
	}
	for _, p := range peers {
		for _, key := range claimed.Keys[p.user][p.id] {
			var s olm.Session
			if !p.signed(key) || parsing(func() (err error) {
				s, err = d.olm.NewOutboundSession(id.Curve25519(p.identity), id.Curve25519(textAt(key, "key")))
				return err
			}) != nil {
				continue
			}
			var l line
			if err := statefile.Load(d.lineFile(p.identity), &l); err != nil {
				return err
			}
			if err := d.promote(p.identity, l, -1, s); err != nil {
				return err
			}
		}
	}
	return nil
}

// tell sends an encrypted event to devices, and returns those that it could be encrypted for.
func (d *device) tell(ctx context.Context, peers []peer, kind string, content object) (told []peer, _ error) {
	strangers := slices.DeleteFunc(slices.Clone(peers), func(p peer) bool {
		var l line
		return statefile.Load(d.lineFile(p.identity), &l) != nil || len(l.Pickles) > 0
	})
	if err := d.dial(ctx, strangers); err != nil {
		return nil, err
	}
	messages := nested{}
	for _, p := range peers {
		ciphertext, err := d.lock(p, object{
			"type": kind, "content": content, "sender": d.self.user, "sender_device": d.self.id, "keys": object{"ed25519": d.self.signing},
			"recipient": p.user, "recipient_keys": object{"ed25519": p.signing},
		})
		if err != nil {
			return nil, err
		} else if ciphertext.Body != "" {
			messages.set(p, olmContent{olmAlgorithm, d.self.identity, map[string]olmCiphertext{p.identity: ciphertext}})
			told = append(told, p)
		}
	}
	if len(told) == 0 {
		return nil, nil
	}
	return told, d.call(ctx, http.MethodPut, path("sendToDevice", typeEncrypted, rand.Text()), object{"messages": messages}, nil)
}

// lock encrypts for a device, and gives nothing if there is no working session with it.
func (d *device) lock(p peer, payload object) (olmCiphertext, error) {
	var l line
	if err := statefile.Load(d.lineFile(p.identity), &l); err != nil || len(l.Pickles) == 0 {
		return olmCiphertext{}, err
	}
	s, err := session.OlmSessionFromPickled([]byte(l.Pickles[0]), []byte(pickleKey))
	if err != nil {
		return olmCiphertext{}, fmt.Errorf("%s is damaged; delete it: %w", d.lineFile(p.identity), err)
	}
	kind, body, err := s.Encrypt(marshal(payload))
	if err != nil {
		// The device chose the key that failed, and must not be able to silence the whole room.
		d.log.Warn("cannot encrypt for a device", "user", p.user, "device", p.id, "error", err)
		return olmCiphertext{}, nil
	}
	// Saved before it is sent, so that no crash can have a message's key used twice.
	return olmCiphertext{kind, string(body)}, d.promote(p.identity, l, 0, s)
}

// nested is values by user, then by device.
type nested map[string]object

func (n nested) set(p peer, value any) {
	if n[p.user] == nil {
		n[p.user] = object{}
	}
	n[p.user][p.id] = value
}
