package api

import (
	"errors"
	"time"

	"iggy-gateway/api/socket"
	"iggy-gateway/internal/iggy"
	"iggy-gateway/translate"
)

// largestLogin is the most that a caller who is not known yet can make the gateway hold. Its headers have the same bound.
const largestLogin = 64 << 10

// readLogin returns the credential in a socket's first frame, in the form of a header.
func (s *socketCall) readLogin() (authorization string, _ error) {
	deadline := time.Now().Add(s.api.LoginTimeout)
	size, err := s.conn.Next(func() time.Time { return deadline })
	if err != nil {
		return "", s.explainLogin(err)
	}
	s.conn.FinishBy(deadline)
	text, _, err := readFrame(s.conn, size, largestLogin, func(int) error { return nil })
	defer text.Free()
	if err != nil {
		return "", s.explainLogin(err)
	}
	frame, err := translate.ParseFrame(text.B, s.route.socket.verbs)
	if err != nil {
		return "", err
	}
	if !frame.Verb.LogsIn() {
		return "", iggy.Errorf(iggy.Unauthenticated, `Log in first: send {"token": "…"}, or give the handshake an Authorization header. Nothing was done.`)
	}
	s.loginRef = frame.Ref
	return frame.Authorization()
}

func (s *socketCall) explainLogin(err error) error {
	if errors.Is(err, socket.ErrSilent) || iggy.CodeOf(err) == iggy.BodyTimeout {
		return iggy.Errorf(iggy.Unauthenticated,
			`The socket did not log in within %s. Send {"token": "…"} first, or give the handshake an Authorization header.`, s.api.LoginTimeout)
	}
	return err
}

// confirmLogin answers a frame that has logged in. One without a ref gets no answer.
func (s *socketCall) confirmLogin(ref []byte, expires time.Time) {
	if ref != nil {
		s.answer(&translate.Frame{Ref: ref, Verb: translate.VerbToken}, translate.Answer{Result: translate.AppendJSON(nil, translate.NewLogin(expires))})
	}
}

// renew replaces the socket's credential. No frame is read meanwhile, so all that follow have the new one.
func (s *socketCall) renew(frame *translate.Frame) error {
	if err := s.connection.Count(); err != nil {
		return err
	}
	if len(frame.Body) > largestLogin {
		return errFrameTooLarge(largestLogin)
	}
	authorization, err := frame.Authorization()
	if err != nil {
		return err
	}
	principal, err := s.api.Service.Identify(s.ctx, credentialsOf(authorization))
	if err != nil {
		return err
	}
	if err := s.connection.Renew(s.ctx, principal); err != nil {
		return err
	}
	s.authorization.Store(&authorization)
	s.confirmLogin(frame.Ref, principal.Expires)
	return nil
}
