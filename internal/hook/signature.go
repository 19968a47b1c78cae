package hook

import (
	"crypto/hmac"
	"crypto/sha1" //nolint:gosec // Senders choose it, and as an HMAC it is unbroken.
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"hash"
	"strings"
)

// A Signature says where a sender puts the HMAC of a body, and in what form.
type Signature struct {
	Header string
	Hash   func() hash.Hash
	Decode func(string) ([]byte, error)
}

// Hashes and Encodings have the choices for a Signature.
var (
	Hashes    = map[string]func() hash.Hash{"sha1": sha1.New, "sha256": sha256.New, "sha512": sha512.New}
	Encodings = map[string]func(string) ([]byte, error){"hex": hex.DecodeString, "base64": decodeBase64}
)

var hexSHA256 = Signature{Hash: sha256.New, Decode: hex.DecodeString}

var fromURLAlphabet = strings.NewReplacer("-", "+", "_", "/")

// decodeBase64 takes both alphabets, padded or not.
func decodeBase64(text string) ([]byte, error) {
	return base64.RawStdEncoding.DecodeString(fromURLAlphabet.Replace(strings.TrimRight(text, "=")))
}

// compare fails with errMismatch unless one of given is the HMAC of prefix and body.
func (s Signature) compare(given []string, secret, prefix string, body []byte) error {
	mac := hmac.New(s.Hash, []byte(secret))
	mac.Write([]byte(prefix))
	mac.Write(body)
	want := mac.Sum(nil)
	for _, text := range given {
		if got, err := s.Decode(text); err == nil && hmac.Equal(got, want) {
			return nil
		}
	}
	return errMismatch
}
