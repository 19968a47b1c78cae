package api

import (
	"iggy-gateway/translate"
)

// @ID listStreams
// @Summary List streams
// @Tags streams
// @Success 200 {array} translate.Stream
// @Router /streams [get]
func (a *API) listStreams(c *call) error {
	return ok(c, translate.NewStreams)(c.admin.Streams(c.ctx))
}

// @ID createStream
// @Summary Create a stream
// @Tags streams
// @Param request body translate.CreateStreamRequest true "The request"
// @Success 201 {object} translate.StreamDetails
// @Failure 409 {object} translate.Problem "The name is taken"
// @Router /streams [post]
func (a *API) createStream(c *call) error {
	request, err := decode[translate.CreateStreamRequest](c)
	if err != nil {
		return err
	}
	if err := translate.CheckNewName("name", request.Name); err != nil {
		return err
	}
	stream, err := c.admin.CreateStream(c.ctx, request.Name, request.ID)
	if err != nil {
		return err
	}
	return created(c, translate.Segment(stream.Name), translate.NewStreamDetails(stream))
}

// @ID getStream
// @Summary Get a stream and its topics
// @Tags streams
// @Success 200 {object} translate.StreamDetails
// @Router /streams/{stream} [get]
func (a *API) getStream(c *call) error {
	return ok(c, translate.NewStreamDetails)(c.admin.Stream(c.ctx, c.topic.Stream))
}

// @ID updateStream
// @Summary Rename a stream
// @Tags streams
// @Param request body translate.UpdateStreamRequest true "The request"
// @Success 200 {object} translate.StreamDetails
// @Failure 409 {object} translate.Problem "The name is taken"
// @Router /streams/{stream} [patch]
func (a *API) updateStream(c *call) error {
	request, err := decode[translate.UpdateStreamRequest](c)
	if err != nil {
		return err
	}
	stream, err := c.admin.Stream(c.ctx, c.topic.Stream)
	if err != nil {
		return err
	}
	name, err := translate.Rename("name", request.Name, stream.Name)
	if name != "" {
		stream.Name, err = name, c.admin.RenameStream(c.ctx, c.topic.Stream, name)
	}
	return ok(c, translate.NewStreamDetails)(stream, err)
}

// @ID deleteStream
// @Summary Delete a stream and all that it holds
// @Tags streams
// @Success 204 "Done"
// @Header 204 {string} Iggy-Gateway-Warning "Set if grants on what was deleted could not be removed"
// @Router /streams/{stream} [delete]
func (a *API) deleteStream(c *call) error {
	return c.retired(c.admin.RetireStream(c.ctx, c.topic.Stream))
}

// @ID purgeStream
// @Summary Delete the messages and offsets of every topic
// @Description Answers once they are gone. Offsets start again at 0.
// @Tags streams
// @Success 204 "Done"
// @Failure 501 {object} translate.Problem "Dialects 0.0 and 0.10 cannot purge"
// @Router /streams/{stream}/purge [post]
func (a *API) purgeStream(c *call) error {
	if err := c.noOptions(); err != nil {
		return err
	}
	return c.done(c.admin.PurgeStream(c.ctx, c.topic.Stream))
}
