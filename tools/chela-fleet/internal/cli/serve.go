package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/chela/chela/plugins/fleet/wire"
	"github.com/chela/chela/tools/chela-fleet/internal/api"
	"github.com/chela/chela/tools/chela-fleet/internal/console"
	"github.com/chela/chela/tools/chela-fleet/internal/server"
	"github.com/chela/chela/tools/chela-fleet/internal/store"
)

func init() { register(newServeCommand) }

const databaseHelp = "a postgres:// URL or the path of an SQLite file (default $CHELA_FLEET_DATABASE, or fleet/fleet.db in the state folder)"

func newServeCommand(a *app) *cobra.Command {
	var listen, database string
	var keepDays uint16
	var quotaMiB uint32
	var options server.Options
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the fleet's server",
		Long: "Runs the fleet's server. On PostgreSQL, run as many as you like on one database.\n" +
			"The first to find the database new saves an admin's token, which the other commands on this host then use.",
		Example: "  chela fleet serve --listen :8443\n" +
			"  CHELA_FLEET_DATABASE=postgres://chela@db/fleet chela fleet serve --listen :8443",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			options.Webhook = cmp.Or(options.Webhook, os.Getenv("CHELA_FLEET_ALERT_WEBHOOK"))
			if u, err := url.Parse(options.Webhook); options.Webhook != "" && (err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http") {
				return errors.New("the alert webhook must be an http or https URL")
			}
			if options.SilentAfter < time.Second {
				return fmt.Errorf("--silent-after is %v; give at least 1s", options.SilentAfter)
			}
			if options.Quota = int64(quotaMiB) << 20; quotaMiB == 0 {
				return errors.New("--quota is 0; give at least 1 MiB")
			}
			options.Keep = time.Duration(keepDays) * 24 * time.Hour
			return a.serve(cmd.Context(), listen, database, options)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&listen, "listen", "127.0.0.1:8443", "the `address` to listen on; \":8443\" lets other hosts in")
	flags.StringVar(&database, "database", "", databaseHelp)
	flags.StringVar(&options.CertFile, "tls-cert", "", "serve the certificate in this PEM `file`, and not the fleet's own")
	flags.StringVar(&options.KeyFile, "tls-key", "", "the PEM `file` with that certificate's key")
	flags.BoolVar(&options.PlainHTTP, "plain-http", false, "serve without TLS, behind a proxy that adds it")
	flags.DurationVar(&options.SilentAfter, "silent-after", server.DefaultSilentAfter, "raise an alert for a gateway that is not heard from for this long")
	flags.StringVar(&options.Webhook, "alert-webhook", "", "post each new alert to this `URL` (default $CHELA_FLEET_ALERT_WEBHOOK)")
	flags.Uint16Var(&keepDays, "keep-days", 0, "remove entries `N` days after they arrive (default: keep them all)")
	flags.Uint32Var(&quotaMiB, "quota", server.DefaultQuota>>20, "how many `MiB` of entries each gateway may add in a day")
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	cmd.MarkFlagsMutuallyExclusive("tls-cert", "plain-http")
	return cmd
}

// databaseAddress applies the defaults of the --database flag.
func databaseAddress(flag string) (string, error) {
	if address := cmp.Or(flag, os.Getenv("CHELA_FLEET_DATABASE")); address != "" {
		return address, nil
	}
	return fleetFile("fleet.db")
}

func (a *app) serve(ctx context.Context, listen, database string, options server.Options) error {
	options.Log = slog.New(slog.NewTextHandler(a.stderr, nil))
	if a.json {
		options.Log = slog.New(slog.NewJSONHandler(a.stderr, nil))
	}
	listener, err := net.Listen("tcp", listen)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen HOST:PORT", err)
	}
	defer listener.Close()
	if database, err = databaseAddress(database); err != nil {
		return err
	}
	db, err := store.Open(ctx, database)
	if err != nil {
		return err
	}
	defer db.Close()
	options.Console = console.Handler()
	replica, err := server.New(ctx, db, options)
	if err != nil {
		return err
	}

	bound := *listener.Addr().(*net.TCPAddr)
	loopback := bound.IP.IsLoopback()
	if bound.IP.IsUnspecified() {
		bound.IP = net.IPv4(127, 0, 0, 1)
	}
	address := "https://" + bound.String()
	if options.PlainHTTP {
		address = "http://" + bound.String()
	}
	if options.PlainHTTP && !loopback {
		options.Log.Warn("serving without TLS; let only the proxy reach this address", "address", listener.Addr().String())
	}
	saved, err := signInHere(ctx, db, address, replica.Trust().Pin)
	if err != nil {
		options.Log.Warn("cannot save an admin's token here; make one with `chela fleet token create NAME --role admin --direct`", "error", err)
	}
	if a.json {
		err = json.NewEncoder(a.stdout).Encode(map[string]string{"url": address})
	} else {
		err = a.greet(address, listener.Addr(), loopback, saved)
	}
	if err != nil {
		return err
	}
	return replica.Serve(ctx, listener)
}

func (a *app) greet(address string, bound net.Addr, loopback bool, saved string) error {
	text := fmt.Sprintf("The fleet's server is at %s, listening on %s.", address, bound)
	if loopback {
		text = fmt.Sprintf("The fleet's server is at %s. Only this host can reach it; see --listen.", address)
	}
	if saved != "" {
		text += "\nThis fleet is new. An admin's token is saved in " + saved + "\nNext: chela fleet invite"
	}
	return a.say("%s", text)
}

// signInHere gives a new fleet its first token, and returns where that is saved. Later it only keeps the saved URL current.
func signInHere(ctx context.Context, db *store.Store, address string, pin []byte) (string, error) {
	old, path, oldErr := readLogin()
	secret := wire.NewSecret()
	created, err := db.CreateFirstToken(ctx, secret, func() error {
		if oldErr != nil {
			return oldErr
		}
		// It may be the only copy of another fleet's token.
		if old.Token != "" {
			if err := os.Rename(path, path+time.Now().Format(".20060102-150405")); err != nil {
				return err
			}
		}
		return login{URL: address, Token: api.FormatToken(pin, secret), Local: true}.save(path)
	})
	if created {
		return path, nil
	}
	if _, secret, _ = api.ParseToken(old.Token); err == nil && old.Local {
		current := login{URL: address, Token: api.FormatToken(pin, secret), Local: true}
		if _, unknown := db.Authenticate(ctx, secret); unknown == nil && current != old {
			err = current.save(path)
		}
	}
	return "", err
}
