package api

import (
	"iggy-gateway/internal/feed"
	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/service"
	"iggy-gateway/translate"
)

// polledTrailer is the most that follows the messages of a PolledMessages.
const polledTrailer = 96

// @ID readPartition
// @Summary Read one partition
// @Description Give at most one of offset, start, since and last. The default is the oldest message.
// @Tags messages
// @Param offset query int false "Begin at this offset" format(int64) minimum(0)
// @Param start query string false "Begin at either end" Enums(oldest, newest)
// @Param since query string false "Begin at an RFC 3339 time, or a Unix time in any unit from seconds to nanoseconds"
// @Param last query int false "Begin this many messages before each partition's end" format(int64) minimum(0)
// @Param count query int false "The most messages to return; 100 by default" format(int32) minimum(1)
// @Param max_bytes query int false "The most bytes in the reply, unless the first message alone is larger; 4 MiB by default" format(int64) minimum(1)
// @Param wait query string false "How long to wait if there is no message, such as 20s"
// @Param format query string false "The form of payloads. Each falls back if a payload cannot take it" Enums(auto, json, text, base64)
// @Success 200 {object} translate.PolledMessages
// @Router /streams/{stream}/topics/{topic}/partitions/{partition}/messages [get]
func (a *API) readPartition(c *call) error {
	query, err := translate.ParseReadQuery(&c.query, &a.Limits, feed.Oldest, "")
	if err != nil {
		return err
	}
	into := c.newSink(query.Read, polledTrailer)
	polled, err := c.session.ReadPartition(c.ctx, c.topic, c.number, query.Start, into.read(query.Read))
	if err != nil {
		return err
	}
	finish(into, translate.ClosePolled, translate.NewPolledInfo(&polled))
	return nil
}

// @ID readTopic
// @Summary Read a whole topic by cursor
// @Description Give at most one of cursor, start, since and last. The default is the oldest message. Order holds within a partition.
// @Tags messages
// @Param cursor query string false "Go on from where an earlier read ended"
// @Param start query string false "Begin at either end" Enums(oldest, newest)
// @Param since query string false "Begin at an RFC 3339 time, or a Unix time in any unit from seconds to nanoseconds"
// @Param last query int false "Begin this many messages before each partition's end" format(int64) minimum(0)
// @Param count query int false "The most messages to return; 100 by default" format(int32) minimum(1)
// @Param max_bytes query int false "The most bytes in the reply, unless the first message alone is larger; 4 MiB by default" format(int64) minimum(1)
// @Param wait query string false "How long to wait if there is no message, such as 20s"
// @Param format query string false "The form of payloads. Each falls back if a payload cannot take it" Enums(auto, json, text, base64)
// @Success 200 {object} translate.TopicMessages
// @Router /streams/{stream}/topics/{topic}/messages [get]
func (a *API) readTopic(c *call) error {
	query, err := translate.ParseReadQuery(&c.query, &a.Limits, feed.Oldest, "")
	if err != nil {
		return err
	}
	tail, err := a.follow(c, query)
	if err != nil {
		return err
	}
	const fixedTrailer = 48
	into := c.newSink(query.Read, fixedTrailer+translate.CursorSize(tail.Partitions()))
	result, err := tail.Read(c.ctx, query.Count, query.Wait, into)
	if err != nil {
		return err
	}
	cursor := string(translate.AppendCursor(nil, &tail.Cursor))
	finish(into, translate.CloseMessages, translate.TailInfo{Cursor: cursor, CaughtUp: result.CaughtUp, Gaps: into.gaps})
	return nil
}

// follow starts a Tail whose cursor will be handed out.
func (a *API) follow(c *call, query translate.ReadQuery) (service.Tail, error) {
	return c.session.Follow(c.ctx, c.topic, query.Start, query.Cursor, func(partitions int) error {
		if partitions > translate.MaxCursorPartitions {
			return iggy.Errorf(iggy.TooManyPartitions, "A cursor covers %d partitions, and the topic has %d. Read its partitions one by one, or use a consumer group.",
				translate.MaxCursorPartitions, partitions)
		}
		return nil
	})
}
