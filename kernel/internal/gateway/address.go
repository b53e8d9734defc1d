package gateway

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/store"
)

// Files in the state folder through which clients find a gateway.
const (
	lockFile    = "gateway.lock"
	addressFile = "gateway.json"
	tokenFile   = "gateway.token"
	secretFile  = "gateway.secret"
)

// Address says where a running gateway listens.
type Address struct {
	PID int `json:"pid"`
	// URL is http://host:port.
	URL string `json:"url"`
}

// held lists the locks of this process. Opening and closing one again would release it.
var held sync.Map

// Find returns the address of the gateway that runs on a state folder. It never returns one that
// a dead gateway left behind, since anyone could be listening there by now.
func Find(paths config.Paths) (Address, bool) {
	var address Address
	data, err := os.ReadFile(filepath.Join(paths.State, addressFile))
	if err != nil || json.Unmarshal(data, &address) != nil {
		return Address{}, false
	}
	path := filepath.Join(paths.State, lockFile)
	if _, ours := held.Load(path); ours {
		return address, address.PID == os.Getpid()
	}
	file, err := os.Open(path)
	if err != nil {
		return Address{}, false
	}
	defer file.Close()
	return address, lockHolder(file) == address.PID
}

// lockHolder returns the id of the process that has locked file, or -1.
func lockHolder(file *os.File) int {
	query := syscall.Flock_t{Type: syscall.F_WRLCK, Whence: io.SeekStart}
	if syscall.FcntlFlock(file.Fd(), syscall.F_GETLK, &query) != nil || query.Type == syscall.F_UNLCK {
		return -1
	}
	return int(query.Pid)
}

// claim makes this the only gateway on a state folder, until release or the end of the process.
func claim(paths config.Paths) (release func(), err error) {
	if err := os.MkdirAll(paths.State, 0o700); err != nil {
		return nil, err
	}
	taken := func(pid int) error {
		return fmt.Errorf("another gateway (process %d) is using %s; stop it, pass --force to `chela gateway`, or set CHELA_STATE_DIR to another folder", pid, paths.State)
	}
	path := filepath.Join(paths.State, lockFile)
	if _, ours := held.LoadOrStore(path, true); ours {
		return nil, taken(os.Getpid())
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err == nil && syscall.FcntlFlock(file.Fd(), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_WRLCK, Whence: io.SeekStart}) != nil {
		err = taken(lockHolder(file))
		file.Close()
	}
	if err != nil {
		held.Delete(path)
		return nil, err
	}
	// The database's folder is locked too, since people delete lock files. Not every file system can
	// do that, and if the folder cannot be made the store says why.
	home := filepath.Dir(filepath.Join(paths.State, store.FileName))
	_ = os.Mkdir(home, 0o700)
	folder, _ := os.Open(home)
	unlock := func() {
		_ = syscall.Flock(int(folder.Fd()), syscall.LOCK_UN) // A child that is being started shares it.
		folder.Close()
		file.Close()
		held.Delete(path)
	}
	if errors.Is(syscall.Flock(int(folder.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
		unlock()
		return nil, fmt.Errorf("another gateway is using %s, and its %s was removed; stop it (its process is in %s)", paths.State, lockFile, addressFile)
	}
	return func() {
		os.Remove(filepath.Join(paths.State, secretFile))
		os.Remove(filepath.Join(paths.State, addressFile))
		unlock()
	}, nil
}

func announce(paths config.Paths, url string) error {
	data, err := json.Marshal(Address{PID: os.Getpid(), URL: url})
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(paths.State, addressFile), data, 0o600)
}

// keepSecret notes the secret in force, so that commands reach the gateway while a bad edit makes
// its config unreadable. A secret that was kept off the disk stays off it.
func keepSecret(snap *config.Snapshot) error {
	path, secret := filepath.Join(snap.Paths.State, secretFile), snap.Gateway.Auth.Secret()
	if err := os.RemoveAll(path); err != nil || !snap.OnDisk(secret) {
		return err
	}
	return os.WriteFile(path, []byte(secret), 0o600)
}

// SecretInForce returns what keepSecret noted, or "".
func SecretInForce(paths config.Paths) string {
	data, _ := os.ReadFile(filepath.Join(paths.State, secretFile))
	return string(data)
}

// GeneratedToken returns the token that a gateway made because its config had none, or "".
func GeneratedToken(paths config.Paths) string {
	data, _ := os.ReadFile(filepath.Join(paths.State, tokenFile))
	return strings.TrimSpace(string(data))
}

// ensureToken returns the generated token, and makes one if there is none.
func ensureToken(paths config.Paths) (string, error) {
	if token := GeneratedToken(paths); token != "" {
		return token, nil
	}
	token, path := strings.ToLower(rand.Text()+rand.Text()), filepath.Join(paths.State, tokenFile)
	// An empty file may have a wider mode, which writing to it would keep.
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	return token, os.WriteFile(path, []byte(token+"\n"), 0o600)
}
