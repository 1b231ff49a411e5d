package command

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/net/netutil"

	"paddock/internal/fault"
	"paddock/internal/fsutil"
	"paddock/internal/policy"
	"paddock/internal/server"
	"paddock/internal/server/driver"
	"paddock/internal/server/hosted"
	"paddock/internal/server/local"
	"paddock/internal/server/store"
	"paddock/internal/userenv"
)

const (
	keyVar         = "PADDOCK_API_KEY"
	maxConnections = 8192
	// localDir is the local driver's part of the state.
	localDir = "sandboxes"
)

type serveOptions struct {
	listen, driver, domain string
	cert, key              string
	policies               []string
	templates, disk        string
	grace                  time.Duration
	cluster                clusterOptions
}

func newServe() *cobra.Command {
	var o serveOptions
	cmd := &cobra.Command{
		Use: "serve", Short: "Serve until SIGTERM or SIGINT", Args: cobra.NoArgs,
		Long: "Serve E2B's API. The key is " + keyVar + ", or one that is made and printed at the first start.",
		RunE: withStore(func(cmd *cobra.Command, db *store.Store, _ []string) error { return o.serve(cmd, db) }),
	}
	flags := cmd.Flags()
	flags.StringVar(&o.listen, "listen", "127.0.0.1:7420", "the `address` to listen on")
	flags.StringVar(&o.driver, "driver", "local", "what holds the sandboxes: local or kubernetes")
	flags.StringVar(&o.domain, "domain", "", "exposed ports are PORT-ID.`DOMAIN` (default the host that the client used)")
	flags.StringVar(&o.cert, "tls-cert", "", "serve TLS with the certificates in this PEM `file`")
	flags.StringVar(&o.key, "tls-key", "", "the `file` with the certificate's key")
	flags.StringArrayVar(&o.policies, "policy", nil, "a policy `file` for every template")
	flags.StringVar(&o.templates, "templates", "", "a `folder` with a policy NAME.json for each template")
	flags.StringVar(&o.disk, "disk", "10G", "the `size` that each sandbox's files may reach")
	flags.DurationVar(&o.grace, "grace", 10*time.Second, "how long requests have to finish at shutdown")
	o.cluster.addFlags(flags)
	return cmd
}

func (o serveOptions) serve(cmd *cobra.Command, db *store.Store) error {
	if err := o.check(); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	// A second signal does not wait for the grace.
	context.AfterFunc(ctx, stop)
	logger := slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), nil))
	// net/http logs stray bytes from a server, which may be an echo of a secret.
	log.SetOutput(io.Discard)
	dir, err := stateDir(cmd)
	if err != nil {
		return err
	}
	lock, err := fsutil.TryLock(filepath.Join(dir, "lock"))
	if err != nil {
		return fault.Wrap(err, "cannot have "+dir+" alone", "stop the paddockd that uses it, or give --state another folder")
	}
	defer lock.Close()
	sandboxes, err := o.newDriver(ctx, dir, logger)
	if err != nil {
		return err
	}
	if closer, ok := sandboxes.(io.Closer); ok {
		defer closer.Close()
	}
	web := &http.Server{
		ReadHeaderTimeout: 30 * time.Second, IdleTimeout: 10 * time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
	}
	listener, url, err := o.open(web, logger)
	if err != nil {
		return err
	}
	defer listener.Close()
	if err := ensureKey(cmd, db); err != nil {
		return err
	}
	api, err := server.New(server.Config{
		Store: db, Driver: sandboxes, Clock: server.SystemClock{}, Log: logger, Key: os.Getenv(keyVar), Domain: o.domain,
	})
	if err != nil {
		return err
	}
	web.Handler = api
	failed := make(chan error, 1)
	go func() { failed <- web.Serve(listener) }()
	logger.Info("listening", "url", url, "state", dir)
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	logger.Info("shutting down")
	drain(web, o.grace)
	api.Close()
	// The streams that were still open have now been ended, and get a moment to say so.
	drain(web, time.Second)
	return errors.Join(err, web.Close())
}

// check refuses what would start a server that no client could use.
func (o serveOptions) check() error {
	host := o.domain
	if name, _, err := net.SplitHostPort(host); err == nil && !strings.Contains(host, "/") {
		host = name
	}
	if _, err := policy.CleanHost(host); o.domain != "" && err != nil {
		return fault.New(fmt.Sprintf("--domain cannot be %.80q", o.domain), "give a name with no scheme or star, such as sandboxes.example.com or example.com:7420")
	}
	if strings.ContainsFunc(os.Getenv(keyVar), func(r rune) bool { return r <= ' ' || r > '~' }) {
		return fault.New(keyVar+" holds a space, a line's end or another character that a header cannot carry", "set it to printable ASCII, such as e2b_ and 40 hex digits")
	}
	return nil
}

func drain(web *http.Server, limit time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	_ = web.Shutdown(ctx) // what is left is cut by the caller
}

func (o serveOptions) newDriver(ctx context.Context, dir string, logger *slog.Logger) (driver.Driver, error) {
	if o.driver != "local" && o.driver != "kubernetes" {
		return nil, fault.New(fmt.Sprintf("there is no driver %q", o.driver), "use --driver local or --driver kubernetes")
	}
	disk, err := policy.ParseSize(o.disk)
	if err != nil {
		return nil, fault.Wrap(err, "cannot read --disk", "give a size such as 10G")
	}
	env, err := userenv.Current()
	if err != nil {
		return nil, err
	}
	hidden := []string{dir}
	for _, path := range []string{o.key, o.templates} {
		if full, err := filepath.Abs(path); err == nil && path != "" {
			hidden = append(hidden, full)
		}
	}
	common := hosted.Config{Operator: env, Policies: o.policies, TemplateDir: o.templates, Disk: disk, Hidden: hidden, Log: logger}
	if o.driver == "kubernetes" {
		return o.cluster.newDriver(ctx, common, dir)
	}
	if err := o.cluster.checkUnused(dir); err != nil {
		return nil, err
	}
	d, err := local.New(local.Config{Config: common, Dir: filepath.Join(dir, localDir)})
	if err != nil {
		return nil, err
	}
	return d, tryTemplates(d)
}

// tryTemplates tells the operator now what would otherwise fail for each client.
func tryTemplates(d driver.Driver) error {
	const id = "trial"
	for name := range d.Templates() {
		box, err := d.Start(driver.Spec{ID: id, Template: name})
		if err == nil {
			err = box.Close()
		}
		if err := errors.Join(err, d.Remove(id)); err != nil {
			return fmt.Errorf("cannot start a sandbox of the template %q: %w", name, err)
		}
	}
	return nil
}

func (o serveOptions) open(web *http.Server, logger *slog.Logger) (listener net.Listener, url string, err error) {
	if o.cert != "" || o.key != "" {
		pair, err := tls.LoadX509KeyPair(o.cert, o.key)
		if err != nil {
			return nil, "", fault.Wrap(err, "cannot load the certificate", "give both --tls-cert and --tls-key, as PEM files")
		}
		web.TLSConfig = &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12, NextProtos: []string{"h2", "http/1.1"}}
	}
	if listener, err = net.Listen("tcp", o.listen); err != nil {
		return nil, "", fault.Wrap(err, "cannot listen", "give --listen a free HOST:PORT")
	}
	listener = netutil.LimitListener(listener, maxConnections)
	if web.TLSConfig != nil {
		return tls.NewListener(listener, web.TLSConfig), "https://" + listener.Addr().String(), nil
	}
	if address, ok := listener.Addr().(*net.TCPAddr); ok && !address.IP.IsLoopback() {
		logger.Warn("keys and files cross the network in clear text; give --tls-cert and --tls-key, or put a proxy in front")
	}
	return listener, "http://" + listener.Addr().String(), nil
}

// ensureKey prints the key that it makes on stdout, which keeps it out of the log.
func ensureKey(cmd *cobra.Command, db *store.Store) error {
	keys, err := db.Keys()
	if err != nil || len(keys) > 0 || os.Getenv(keyVar) != "" {
		return err
	}
	key, err := db.AddKey(store.DefaultTeam, time.Now())
	if err == nil {
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "# This key is shown only once; `paddockd key add default` makes another.\nE2B_API_KEY=%s\n", key)
	}
	return err
}
