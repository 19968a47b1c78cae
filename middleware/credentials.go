package middleware

import (
	"net/http"
	"strings"
	"time"

	"iggy-gateway/internal/backend"
	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/seal"
	"iggy-gateway/translate"
)

// Caller is who sent a request.
type Caller struct {
	// Client is held, and has to be released when the request ends.
	Client     *backend.Client
	Credential iggy.Credential
	// Grant is set if the caller used a scoped token.
	Grant *translate.Grant
}

// Identify reads a request's credential. It does not ask Iggy whether it is good.
func Identify(r *http.Request, query *translate.Query, sealer *seal.Sealer) (Caller, error) {
	header := r.Header.Get("Authorization")
	scheme, token, _ := strings.Cut(header, " ")
	token = strings.TrimSpace(token)
	// The query comes first: a webhook's sender may fill the header with a secret of its own.
	if inQuery, ok := query.Text(translate.AccessTokenParameter); ok {
		if scheme, token = "Bearer", inQuery; !strings.HasPrefix(token, translate.ScopedPrefix) {
			return Caller{}, iggy.Errorf(iggy.InvalidToken,
				"Only a token from POST /tokens may travel in the query, where it is easily logged. Put any other in the Authorization header.")
		}
	}
	switch {
	case strings.EqualFold(scheme, "Basic"):
		if username, password, ok := r.BasicAuth(); ok && username != "" {
			return Caller{Credential: iggy.Credential{Username: username, Secret: password}}, nil
		}
	case !strings.EqualFold(scheme, "Bearer") || token == "":
	case strings.HasPrefix(token, translate.ScopedPrefix):
		grant, err := translate.OpenToken(token, sealer, time.Now())
		if err != nil {
			return Caller{}, err
		}
		return Caller{Credential: grant.Credential, Grant: grant}, nil
	default:
		return Caller{Credential: iggy.Credential{Secret: token}}, nil
	}
	return Caller{}, iggy.Errorf(iggy.Unauthenticated,
		"Send Iggy credentials: a username and password by HTTP Basic (curl -u), or a token as Authorization: Bearer.")
}

// LogIn has Iggy check the credential, and sets Client.
func (c *Caller) LogIn(r *http.Request, b *backend.Backend) error {
	address, _ := callerHost(r)
	var err error
	c.Client, err = b.Authenticate(r.Context(), c.Credential, address)
	return err
}
