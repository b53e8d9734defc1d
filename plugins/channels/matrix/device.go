package matrix

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	olmaccount "maunium.net/go/mautrix/crypto/goolm/account"
	"maunium.net/go/mautrix/id"

	"github.com/chela/chela/plugins/internal/chat"
	"github.com/chela/chela/plugins/internal/statefile"
)

const (
	olmAlgorithm    = "m.olm.v1.curve25519-aes-sha2"
	megolmAlgorithm = "m.megolm.v1.aes-sha2"
	oneTimeKeyType  = "signed_curve25519"

	// publishedKeys is how many one-time keys the server should hold. The library keeps 100, since one
	// may be claimed long before it is used.
	publishedKeys = 30
	// peersFresh bounds the harm of a server that fails to announce a new device.
	peersFresh = 5 * time.Minute
	// remoteWaitMS is for how long the server may wait for another.
	remoteWaitMS = 10_000
	// pickleKey is no secret. The library wants one, but the files' mode is what protects them.
	pickleKey = "chela"
)

var errUnfitDevice = errors.New("this login cannot encrypt")

// device is the account's end of end-to-end encryption. It trusts every device that the server lists
// for a person, provided that the device has signed its own keys.
type device struct {
	api
	log  hclog.Logger
	dir  string
	self peer

	// mu is held across requests, so that each ratchet moves in one order.
	mu       sync.Mutex
	keys     deviceKeys
	olm      *olmaccount.Account
	peers    map[string]peerList
	outbound map[string]*outbound
	// mended is when each device was last offered a new session in place of a broken one.
	mended map[peer]time.Time
}

// deviceKeys is the device's secrets. They are saved before the server hears of them.
type deviceKeys struct {
	Device, Pickle string
	// Identity holds the seeds of the account's cross-signing keys by their use, if they were made here.
	Identity map[string][]byte
}

// peer is a device, with its Curve25519 and Ed25519 keys.
type peer struct{ user, id, identity, signing string }

type peerList struct {
	peers   []peer
	fetched time.Time
}

// keyListing is the server's word on people's keys.
type keyListing struct {
	Devices     map[string]map[string]object `json:"device_keys"`
	Master      map[string]object            `json:"master_keys"`
	SelfSigning map[string]object            `json:"self_signing_keys"`
}

// openDevice loads or makes the device's keys, and sees that the server has them.
func (a *account) openDevice(ctx context.Context, deviceID string) (*device, error) {
	if deviceID == "" {
		return nil, fmt.Errorf("%w: its token belongs to no device; use userId and password", errUnfitDevice)
	}
	d := &device{api: a.api, log: a.log, dir: a.dir, peers: map[string]peerList{}, outbound: map[string]*outbound{}, mended: map[peer]time.Time{}}
	if err := d.load(a.self, deviceID); err != nil {
		return nil, err
	}
	listed, err := d.query(ctx, a.self)
	if err != nil {
		return nil, err
	}
	if keys := listed.Devices[a.self][deviceID]; keys["keys"] == nil {
		err = d.publish(ctx, publishedKeys, true, true)
	} else if textAt(keys, "keys", "ed25519:"+deviceID) != d.self.signing {
		// New keys would cut that program off, and others would refuse them.
		err = fmt.Errorf("%w: device %s has another program's keys; use userId and password without deviceId, or a new token", errUnfitDevice, deviceID)
	}
	if err != nil {
		return nil, err
	}
	if err := d.crossSign(ctx, listed, a.settings.passwordAuth(a.self)); err != nil {
		d.log.Warn("this session is not cross-signed, so some clients may keep their keys from it", "session", deviceID, "fingerprint", d.self.signing, "reason", err)
	}
	d.pruneRoomKeys()
	return d, nil
}

func (d *device) keysFile() string { return filepath.Join(d.dir, "device.json") }

func (d *device) load(user, deviceID string) error {
	err := statefile.Load(d.keysFile(), &d.keys)
	if err != nil {
		return err
	}
	if d.keys.Device == deviceID {
		d.olm, err = olmaccount.AccountFromPickled([]byte(d.keys.Pickle), []byte(pickleKey))
	} else {
		d.keys.Device = deviceID
		d.olm, err = olmaccount.NewAccount()
	}
	if err != nil {
		return fmt.Errorf("%s is damaged; restore it, or delete its folder to start afresh: %w", d.keysFile(), err)
	}
	signing, identity, err := d.olm.IdentityKeys()
	d.self = peer{user, deviceID, string(identity), string(signing)}
	return err
}

func (d *device) save() error {
	pickle, err := d.olm.Pickle([]byte(pickleKey))
	if err != nil {
		return err
	}
	d.keys.Pickle = string(pickle)
	return statefile.Save(d.keysFile(), d.keys)
}

func (d *device) description() object {
	return object{
		"user_id": d.self.user, "device_id": d.self.id, "algorithms": []string{olmAlgorithm, megolmAlgorithm},
		"keys": object{"curve25519:" + d.self.id: d.self.identity, "ed25519:" + d.self.id: d.self.signing},
	}
}

// publish uploads one-time keys, and on request a key for when they run out and the device's own.
// Keys from an attempt that failed are offered again, so that no outage pushes live ones out of the store.
func (d *device) publish(ctx context.Context, count int, fallback, describe bool) (err error) {
	oneTime, _ := d.olm.OneTimeKeys() // it cannot fail
	if err = d.olm.GenOneTimeKeys(uint(max(0, count-len(oneTime)))); err == nil && fallback && len(d.olm.FallbackKeyUnpublished()) == 0 {
		err = d.olm.GenFallbackKey()
	}
	signed := func(o object) object {
		o, failure := d.sign(o, d.olm, d.self.id)
		err = errors.Join(err, failure)
		return o
	}
	offer := func(keys map[string]id.Curve25519, fallback bool) object {
		offered := object{}
		for _, public := range keys {
			key := object{"key": public}
			if fallback {
				key["fallback"] = true
			}
			// The library's numbers start again if the state is restored, and a server refuses a number twice.
			offered[oneTimeKeyType+":"+chat.Digest(string(public))] = signed(key)
		}
		return offered
	}
	oneTime, _ = d.olm.OneTimeKeys()
	request := object{"one_time_keys": offer(oneTime, false), "fallback_keys": offer(d.olm.FallbackKeyUnpublished(), true)}
	if describe {
		request["device_keys"] = signed(d.description())
	}
	if err = errors.Join(err, d.save()); err != nil {
		return err
	}
	if err := d.call(ctx, http.MethodPost, path("keys", "upload"), request, nil); err != nil {
		return err
	}
	d.olm.MarkKeysAsPublished()
	return d.save()
}

// absorb stores the keys that a batch brings, and replaces those that others have claimed.
func (d *device) absorb(ctx context.Context, b batch) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, user := range slices.Concat(b.Devices.Changed, b.Devices.Left) {
		delete(d.peers, user)
	}
	for _, e := range b.ToDevice.Events {
		if err := d.receive(ctx, e); errors.Is(err, errUnreadable) {
			d.log.Warn("skipped a message to this device", "sender", e.Sender, "reason", err)
		} else if err != nil {
			return err
		}
	}
	// A batch's count may be stale or left out, so it only prompts asking.
	left, counted := b.KeyCounts[oneTimeKeyType]
	fallbackUsed := b.FallbackKeys != nil && !slices.Contains(b.FallbackKeys, oneTimeKeyType)
	if counted && left > publishedKeys/2 || !counted && !fallbackUsed && len(b.ToDevice.Events) == 0 {
		return nil
	}
	var held struct {
		Counts map[string]int `json:"one_time_key_counts"`
	}
	if err := d.call(ctx, http.MethodPost, path("keys", "upload"), object{}, &held); err != nil {
		return err
	}
	if missing := publishedKeys - held.Counts[oneTimeKeyType]; missing >= publishedKeys/2 {
		return d.publish(ctx, missing, fallbackUsed, false)
	}
	return nil
}

func (d *device) hasDevices(ctx context.Context, user string) (bool, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	peers, err := d.devicesOf(ctx, user)
	return len(peers) > 0, err
}

func (d *device) query(ctx context.Context, users ...string) (listed keyListing, _ error) {
	wanted := map[string][]string{}
	for _, user := range users {
		wanted[user] = []string{}
	}
	if len(wanted) == 0 {
		return listed, nil
	}
	err := d.call(ctx, http.MethodPost, path("keys", "query"), object{"device_keys": wanted, "timeout": remoteWaitMS}, &listed)
	return listed, err
}

// devicesOf leaves out a device whose keys are not signed by itself.
func (d *device) devicesOf(ctx context.Context, users ...string) (peers []peer, _ error) {
	listed, err := d.query(ctx, slices.DeleteFunc(slices.Clone(users), func(user string) bool { return time.Since(d.peers[user].fetched) < peersFresh })...)
	if err != nil {
		return nil, err
	}
	for _, user := range users {
		// A person whose server is down is left out of the answer, and asked about again.
		if devices, ok := listed.Devices[user]; ok {
			list := peerList{fetched: time.Now()}
			for name, keys := range devices {
				p := peer{user, name, textAt(keys, "keys", "curve25519:"+name), textAt(keys, "keys", "ed25519:"+name)}
				if keys["user_id"] == user && keys["device_id"] == name && p.signed(keys) {
					list.peers = append(list.peers, p)
				}
			}
			d.peers[user] = list
		}
		peers = append(peers, d.peers[user].peers...)
	}
	return peers, nil
}

// parsing hands the library what a stranger wrote. The server offers an event until it has been dealt
// with, so a panic would recur at every start.
func parsing(call func() error) (err error) {
	defer func() {
		if recover() != nil {
			err = errors.New("it is malformed")
		}
	}()
	return call()
}
