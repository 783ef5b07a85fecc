package bloomsmith

import (
	"bytes"
	"crypto/x509"
	"encoding/binary"
	"os"
	"strings"
	"sync"
	"time"
	"unicode/utf16"
)

const (
	maxTokenBytes     = 512
	tokenRereadPeriod = time.Second
)

// A token is the secret that gives a client its role. Nothing here quotes one.
type token struct {
	path string // the file to follow, if any

	mu     sync.Mutex
	secret string
	readAt time.Time
}

func tokenFromText(text string) (*token, *Error) {
	secret := strings.TrimSpace(text)
	return &token{secret: secret}, checkToken(secret, "the token")
}

func tokenFromFile(path string) (*token, *Error) {
	secret, err := readToken(path)
	// A pipe can be read only once.
	if info, failure := os.Stat(path); failure != nil || !info.Mode().IsRegular() {
		path = ""
	}
	return &token{path: path, secret: secret, readAt: time.Now()}, err
}

// noOlderThan gives the secret. While the file is missing or holds no token, the last one stays.
func (t *token) noOlderThan(age time.Duration) string {
	if t == nil {
		return ""
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.path != "" && time.Since(t.readAt) >= age {
		if secret, err := readToken(t.path); err == nil {
			t.secret = secret
		}
		t.readAt = time.Now()
	}
	return t.secret
}

func readToken(path string) (string, *Error) {
	text, err := readText(path)
	if err != nil {
		return "", err
	}
	words := strings.Fields(text)
	if len(words) == 0 {
		return "", newError(ErrInvalidToken, "the token in %s is empty", path)
	}
	return words[0], checkToken(words[0], "the token in "+path)
}

func checkToken(secret, origin string) *Error {
	if isWord(secret, maxTokenBytes) {
		return nil
	}
	const fault = "%s is not one word of up to %d printable ASCII characters"
	return newError(ErrInvalidToken, fault, origin, maxTokenBytes)
}

// isWord reports whether text is 1 to maxBytes printable ASCII characters without spaces.
func isWord(text string, maxBytes int) bool {
	isOdd := func(r rune) bool { return r <= ' ' || r > '~' }
	return text != "" && len(text) <= maxBytes && !strings.ContainsFunc(text, isOdd)
}

func readAuthorities(path string) (*x509.CertPool, *Error) {
	pem, err := readText(path)
	if err != nil {
		return nil, err
	}
	if err := checkHoldsNoKey(pem, path); err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM([]byte(pem)) {
		return nil, newError(ErrTLS, "%s holds no certificate in PEM form", path)
	}
	return pool, nil
}

func checkHoldsNoKey(pem, origin string) *Error {
	if strings.Contains(pem, "PRIVATE KEY-----") {
		return newError(ErrTLS, "%s holds a private key: give certificates alone", origin)
	}
	return nil
}

// readText gives a file's text, whichever byte order mark an editor gave it.
func readText(path string) (string, *Error) {
	data, cause := os.ReadFile(path)
	if cause != nil {
		err := newError(ErrIO, "cannot %v", cause)
		err.cause = cause
		return "", err
	}
	if rest, ok := bytes.CutPrefix(data, []byte{0xff, 0xfe}); ok {
		return decodeUTF16(rest, binary.LittleEndian), nil
	}
	if rest, ok := bytes.CutPrefix(data, []byte{0xfe, 0xff}); ok {
		return decodeUTF16(rest, binary.BigEndian), nil
	}
	return strings.TrimPrefix(string(data), "\ufeff"), nil
}

func decodeUTF16(data []byte, order binary.ByteOrder) string {
	units := make([]uint16, len(data)/2)
	for i := range units {
		units[i] = order.Uint16(data[2*i:])
	}
	return string(utf16.Decode(units))
}
