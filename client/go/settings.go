package bloomsmith

import (
	"cmp"
	"crypto/tls"
	"os"
	"strings"
	"time"

	pb "example.com/bloomsmith/bloomsmithv1"
)

// Consistency says which replicas take part in adds, queries, Info and List.
type Consistency = pb.Consistency

const (
	// Majority never gives a false negative. It is the default.
	Majority = pb.Consistency_CONSISTENCY_MAJORITY
	// Local asks one replica, even if it is cut off. A query may miss keys added elsewhere.
	Local = pb.Consistency_CONSISTENCY_LOCAL
)

// An Option is a setting for [Connect]. It wins over its environment variable.
type Option func(*options)

// options holds what the caller gave. A zero value leaves the choice to the variable.
type options struct {
	server          string
	consistency     Consistency
	timeout         *time.Duration
	retries         int
	tls             bool
	caFile          string
	serverName      string
	token           string
	tokenFile       string
	allowsPlaintext *bool
}

// WithServer gives HOST:PORT addresses, with commas between them, in place of BLOOMSMITH_SERVER.
// The default is 127.0.0.1:50051.
func WithServer(addresses string) Option { return func(o *options) { o.server = addresses } }

// WithConsistency takes the place of BLOOMSMITH_CONSISTENCY.
func WithConsistency(level Consistency) Option {
	return func(o *options) { o.consistency = level }
}

// WithTimeout says how long to wait for a server, in place of BLOOMSMITH_TIMEOUT. The default is
// 10 seconds.
func WithTimeout(limit time.Duration) Option { return func(o *options) { o.timeout = &limit } }

// WithRetries says how many times in a row to retry while no server is available. The default
// is 10.
func WithRetries(count int) Option { return func(o *options) { o.retries = count } }

// WithTLS turns TLS on. Unless a CA is given, it trusts the system's authorities.
func WithTLS() Option { return func(o *options) { o.tls = true } }

// WithTLSCA turns TLS on, and trusts only this PEM file, in place of BLOOMSMITH_TLS_CA.
func WithTLSCA(path string) Option { return func(o *options) { o.caFile = path } }

// WithTLSServerName turns TLS on, and expects this name in the certificate, not the host.
func WithTLSServerName(name string) Option { return func(o *options) { o.serverName = name } }

// WithToken gives a token that never changes, in place of BLOOMSMITH_TOKEN.
func WithToken(token string) Option { return func(o *options) { o.token = token } }

// WithTokenFile follows the first token in a file, in place of BLOOMSMITH_TOKEN_FILE.
func WithTokenFile(path string) Option { return func(o *options) { o.tokenFile = path } }

// WithAllowPlaintext lets a token go without TLS to an address other than loopback, in place of
// BLOOMSMITH_ALLOW_PLAINTEXT.
func WithAllowPlaintext(isAllowed bool) Option {
	return func(o *options) { o.allowsPlaintext = &isAllowed }
}

// settings are the options and the variables together, checked.
type settings struct {
	addresses       []string
	consistency     Consistency
	timeout         time.Duration
	retries         int
	tls             *tls.Config // nil for plaintext
	token           *token      // nil for none
	allowsPlaintext bool
}

func newSettings(all []Option) (*settings, *Error) {
	given := options{retries: 10}
	for _, option := range all {
		option(&given)
	}
	s := &settings{}
	steps := []func(options) *Error{
		s.setServer, s.setConsistency, s.setLimits, s.setToken, s.setAllowsPlaintext,
	}
	for _, step := range steps {
		if err := step(given); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// A setting is a value, with the variable that it came from, if any.
type setting struct{ value, variable string }

func settingOf(argument, variable string) setting {
	if value := os.Getenv(variable); argument == "" && value != "" {
		return setting{value, variable}
	}
	return setting{value: argument}
}

// blame names the variable in an error about its value.
func (s setting) blame(err *Error) *Error {
	if err != nil && s.variable != "" {
		err.Message = s.variable + ": " + err.Message
	}
	return err
}

func (s setting) isNot(expected string) *Error {
	return s.blame(newError(ErrInvalidRequest, "%q is not %s", s.value, expected))
}

func (s *settings) setServer(given options) (err *Error) {
	server := settingOf(given.server, "BLOOMSMITH_SERVER")
	if s.addresses, err = parseAddresses(cmp.Or(server.value, "127.0.0.1:50051")); err != nil {
		return server.blame(err)
	}
	ca := settingOf(given.caFile, "BLOOMSMITH_TLS_CA")
	isAskedFor := given.tls || ca.value != "" || given.serverName != ""
	if !isAskedFor && !strings.Contains(server.value, "https://") {
		return nil
	}
	if strings.Contains(server.value, "http://") {
		const conflict = "TLS is on, but %q asks for plaintext with http://"
		return server.blame(newError(ErrInvalidAddress, conflict, server.value))
	}
	s.tls = &tls.Config{ServerName: given.serverName}
	if ca.value != "" {
		s.tls.RootCAs, err = readAuthorities(ca.value)
	}
	return ca.blame(err)
}

func (s *settings) setConsistency(given options) *Error {
	if s.consistency = given.consistency; s.consistency != 0 {
		return nil
	}
	switch level := settingOf("", "BLOOMSMITH_CONSISTENCY"); level.value {
	case "", "majority":
		s.consistency = Majority
	case "local":
		s.consistency = Local
	default:
		return level.isNot("majority or local")
	}
	return nil
}

func (s *settings) setLimits(given options) *Error {
	if s.retries = given.retries; s.retries < 0 {
		return newError(ErrInvalidRequest, "the number of retries is negative")
	}
	limit := settingOf("", "BLOOMSMITH_TIMEOUT")
	if given.timeout != nil {
		limit = setting{value: given.timeout.String()}
	}
	var err error
	s.timeout, err = time.ParseDuration(cmp.Or(limit.value, "10s"))
	if err != nil || s.timeout < time.Millisecond {
		return limit.isNot("a timeout of at least 1ms, such as 500ms, 30s or 2m")
	}
	return nil
}

func (s *settings) setToken(given options) (err *Error) {
	file := settingOf(given.tokenFile, "BLOOMSMITH_TOKEN_FILE")
	text := settingOf(given.token, "BLOOMSMITH_TOKEN")
	// The file wins, unless it is a variable and the text is an argument.
	if given.tokenFile != "" || (file.value != "" && given.token == "") {
		s.token, err = tokenFromFile(file.value)
		return file.blame(err)
	}
	if text.value != "" {
		s.token, err = tokenFromText(text.value)
	}
	return text.blame(err)
}

func (s *settings) setAllowsPlaintext(given options) *Error {
	if given.allowsPlaintext != nil {
		s.allowsPlaintext = *given.allowsPlaintext
		return nil
	}
	switch flag := settingOf("", "BLOOMSMITH_ALLOW_PLAINTEXT"); strings.ToLower(flag.value) {
	case "1", "true", "yes":
		s.allowsPlaintext = true
	case "", "0", "false", "no":
	default:
		return flag.isNot("1, true, yes, 0, false or no")
	}
	return nil
}

// checkFitForTokens judges the record that is dialled, since a name can stand for anything.
func (s *settings) checkFitForTokens(to candidate) *Error {
	if s.tls != nil || s.allowsPlaintext || to.socket.Addr().IsLoopback() {
		return nil
	}
	const fault = "a token would go to %s unencrypted: turn TLS on, or allow plaintext"
	return newError(ErrTLS, fault, to)
}

func (s *settings) timeoutOf(server string) *Error {
	return newError(ErrTimeout, "no answer from %s in %s", server, s.timeout)
}
