package homeserver

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
)

const (
	configFile    = "config.yaml"
	logFile       = "server.log"
	logConfigFile = "log.yaml"
	keyFile       = "signing.key"
	secretFile    = "registration.secret"
	// bcryptCost is the lowest. The default would take a quarter of a second for each login.
	bcryptCost = 4
)

type object = map[string]any

// configure prepares a folder, and returns the server's arguments. JSON serves as YAML.
func configure(kind Kind, dir string, port int) (args []string, err error) {
	if kind != Dendrite && kind != Synapse {
		return nil, fmt.Errorf("unknown homeserver %q; use %q or %q", kind, Dendrite, Synapse)
	}
	if kind == Dendrite && strings.Contains(dir, "?") {
		return nil, fmt.Errorf("%s cannot hold Dendrite's databases, as its path has a question mark", dir)
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	secret, err := keep(filepath.Join(dir, secretFile), []byte(rand.Text()))
	if err != nil {
		return nil, err
	}
	seed, config := make([]byte, ed25519.SeedSize), filepath.Join(dir, configFile)
	rand.Read(seed)
	if kind == Dendrite {
		_, err = keep(filepath.Join(dir, keyFile), pem.EncodeToMemory(&pem.Block{Type: "MATRIX PRIVATE KEY", Headers: map[string]string{"Key-ID": "ed25519:a"}, Bytes: seed}))
		return []string{"-config", config, "-http-bind-address", address(port)}, errors.Join(err, write(config, dendriteConfig(dir, string(secret))))
	}
	_, err = keep(filepath.Join(dir, keyFile), []byte("ed25519 a "+base64.RawStdEncoding.EncodeToString(seed)+"\n"))
	logging := object{"version": 1, "handlers": object{"console": object{"class": "logging.StreamHandler"}}, "root": object{"level": "WARNING", "handlers": []string{"console"}}}
	return []string{"-m", "synapse.app.homeserver", "--config-path", config},
		errors.Join(err, write(config, synapseConfig(string(secret), port)), write(filepath.Join(dir, logConfigFile), logging))
}

// keep returns a file's content, which it first writes if there is none.
func keep(path string, fresh []byte) ([]byte, error) {
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return fresh, os.WriteFile(path, fresh, 0o600)
	}
	return content, err
}

func write(path string, config object) error {
	text, err := json.MarshalIndent(config, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, text, 0o600)
}

func dendriteConfig(dir, secret string) object {
	// Dendrite has no settings for SQLite and drops a URL's query, but unescapes its path. With the default
	// journal, readers and writers now and then lock each other out until a request fails.
	database := func(name string) object {
		source := url.URL{Scheme: "file", Path: filepath.Join(dir, name+".db") + "?_pragma=journal_mode(WAL)&_pragma=synchronous(NORMAL)"}
		return object{"connection_string": source.String()}
	}
	return object{
		"version": 2,
		"global": object{
			"server_name": Name, "private_key": keyFile, "disable_federation": true, "trusted_third_party_id_servers": []string{},
			"report_stats": object{"enabled": false}, "metrics": object{"enabled": false},
			"jetstream": object{"storage_path": "."}, "cache": object{"max_size_estimated": "64mb"},
		},
		"client_api": object{
			"registration_disabled": true, "guests_disabled": true, "registration_shared_secret": secret, "rate_limiting": object{"enabled": false},
		},
		"federation_api": object{"database": database("federation"), "key_perspectives": []object{}},
		"key_server":     object{"database": database("keys")},
		"media_api":      object{"database": database("media"), "base_path": "media", "max_file_size_bytes": 50 << 20},
		"mscs":           object{"database": database("mscs")},
		"relay_api":      object{"database": database("relay")},
		"room_server":    object{"database": database("rooms")},
		"sync_api":       object{"database": database("sync")},
		"user_api":       object{"account_database": database("accounts"), "bcrypt_cost": bcryptCost},
		"logging":        []object{{"type": "std", "level": "warn"}},
	}
}

func synapseConfig(secret string, port int) object {
	plenty := object{"per_second": 10_000, "burst_count": 10_000}
	return object{
		"server_name": Name, "signing_key_path": keyFile, "log_config": logConfigFile, "media_store_path": "media",
		"listeners": []object{{"type": "http", "port": port, "bind_addresses": []string{"127.0.0.1"}, "resources": []object{{"names": []string{"client"}}}}},
		"database":  object{"name": "sqlite3", "args": object{"database": "synapse.db"}},

		"federation_domain_whitelist": []string{}, "federation_sender_instances": []string{}, "trusted_key_servers": []object{},
		"report_stats": false, "url_preview_enabled": false, "push": object{"enabled": false},

		"enable_registration": false, "registration_shared_secret": secret, "macaroon_secret_key": secret, "bcrypt_rounds": bcryptCost,
		"rc_message": plenty, "rc_registration": plenty, "rc_room_creation": plenty, "rc_joins_per_room": plenty,
		"rc_login":   object{"address": plenty, "account": plenty, "failed_attempts": plenty},
		"rc_joins":   object{"local": plenty},
		"rc_invites": object{"per_room": plenty, "per_user": plenty, "per_issuer": plenty},
	}
}
