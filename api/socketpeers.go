package api

import (
	"cmp"
	"io"
	"net/http"

	"github.com/go-json-experiment/json"

	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/pack"
	"iggy-gateway/internal/produce"
	"iggy-gateway/internal/service"
	"iggy-gateway/translate"
)

// headerForPeer has the socket's newest credential, wherever that came from.
func (s *socketCall) headerForPeer() http.Header {
	header := s.call.headerForPeer()
	header.Set("Authorization", *s.authorization.Load())
	return header
}

// passToOwner joins a queue's socket to one at the replica that owns the queue, and returns when that has ended.
// It reports false if this replica has to serve the socket after all.
func (s *socketCall) passToOwner(key string) (passed bool, _ error) {
	if s.forwarded {
		return true, s.refuseAsLeft()
	}
	if err := cmp.Or(s.session.StillAllowed(), s.session.StayOpen()); err != nil {
		return true, err
	}
	header := s.headerForPeer()
	header.Set("Connection", "Upgrade")
	header.Set("Upgrade", "websocket")
	reply, err := s.api.Peers.Forward(s.ctx, key, http.MethodGet, s.r.URL.EscapedPath(), header, nil, true)
	if reply == nil {
		return err != nil, err
	}
	defer reply.Body.Close()
	owner, upgraded := reply.Body.(io.ReadWriteCloser)
	if !upgraded {
		return true, errorOfPeer(reply)
	}
	if err := s.accept(); err != nil {
		return true, err
	}
	s.confirmLogin(s.loginRef, s.session.Expires())
	s.conn.Join(owner)
	return true, nil
}

// errorOfPeer returns the error that a peer's reply describes.
func errorOfPeer(reply *http.Response) error {
	var problem translate.Problem
	if err := json.UnmarshalRead(reply.Body, &problem); err != nil || translate.Statuses[iggy.Code(problem.Code)] == 0 {
		return iggy.Errorf(iggy.OutcomeUnknown, "A replica's reply broke off.").Because(err)
	}
	return &iggy.Error{Code: iggy.Code(problem.Code), Detail: problem.Detail, Cause: errExplained}
}

// peerSendsPath takes a socket's sends at the replica that owns their idempotency keys. It is no part of the API.
// The body is packed: the seed, and then each send's key and HTTP body. The reply is a JSON array of answers.
const peerSendsPath = "/peer" + topicPath + "/sends"

// sendAtOwner returns the answers of the replica that owns a key, or nil if this replica has to store the sends after all.
func (s *socketSender) sendAtOwner(key string, ordered service.OrderedSends, run []*sendFrame) []translate.Answer {
	body := pack.AppendNumbers(nil, uint64(ordered.Seed))
	for _, send := range run {
		body = pack.AppendStrings(body, send.Key, string(send.body))
	}
	path := "/peer/streams/" + translate.SegmentOf(ordered.Topic.Stream) + "/topics/" + translate.SegmentOf(ordered.Topic.Topic) + "/sends"
	reply, err := s.api.Peers.Forward(s.ctx, key, http.MethodPost, path, s.headerForPeer(), body, false)
	if reply == nil && err == nil {
		return nil
	}
	var answers []translate.Answer
	if err == nil {
		defer reply.Body.Close()
		answers, err = readAnswers(reply, len(run))
	}
	if err == nil {
		return answers
	}
	sent := []produce.Sent{{Err: err}}
	for iggy.InDoubt(err) && len(sent) < len(run) { // each of them may have been stored
		sent = append(sent, sent[0])
	}
	return answersTo(produce.SkipRest(sent, len(run)), s.refusal)
}

func readAnswers(reply *http.Response, count int) (answers []translate.Answer, _ error) {
	if reply.StatusCode != http.StatusOK {
		return nil, errorOfPeer(reply)
	}
	if err := json.UnmarshalRead(reply.Body, &answers); err != nil || len(answers) != count {
		return nil, iggy.Errorf(iggy.OutcomeUnknown, "A replica's reply broke off.").Because(err)
	}
	return answers, nil
}

// sendForPeer is the other end of sendAtOwner.
func (a *API) sendForPeer(c *call) error {
	if !c.forwarded {
		return iggy.Errorf(iggy.RouteNotFound, "There is no such route. See /docs for the routes.")
	}
	const packing = 1 << 20 // more than the keys and the lengths of a run take
	body, err := c.readBody(max(a.Limits.MessageBytes(), largestRun) + packing)
	if err != nil {
		return err
	}
	in := pack.Reader{Rest: body}
	ordered := service.OrderedSends{Topic: c.topic, Seed: in.Uint32()}
	for len(in.Rest) > 0 || len(ordered.Sends) == 0 {
		key, text := in.Text(), in.Text()
		send, err := a.decodeOrderedSend(key, []byte(text))
		if err != nil { // the replicas have different limits
			return err
		}
		defer send.Batch.Free()
		ordered.Sends = append(ordered.Sends, send)
	}

	sent, err := c.session.SendInOrder(c.ctx, ordered)
	if iggy.CodeOf(err) == iggy.WrongReplica {
		return c.refuseAsLeft()
	}
	if err != nil {
		return err
	}
	return reply(c, http.StatusOK, answersTo(sent, func(err error) translate.Answer {
		return translate.NewRefusal(c.explain(translate.NewProblem(err, c.RequestID), err), iggy.RetryAfter(err))
	}))
}
