package translate

import "iggy-gateway/internal/iggy"

// ConsumerOffsetInfo is a consumer's or a group's place in a partition.
type ConsumerOffsetInfo struct {
	PartitionID uint32 `json:"partition_id" example:"0"`
	// The offset of the partition's newest message.
	CurrentOffset int64 `json:"current_offset" example:"57"`
	// The last message done, or null if none is stored.
	StoredOffset *int64 `json:"stored_offset" extensions:"x-nullable" example:"41"`
	// How many messages are left.
	Lag int64 `json:"lag" example:"16"`
} // @name ConsumerOffsetInfo

// NewOffset translates a consumer's place.
func NewOffset(o *iggy.ConsumerOffset) ConsumerOffsetInfo {
	info := ConsumerOffsetInfo{PartitionID: o.Partition.ID, CurrentOffset: safe(o.Partition.CurrentOffset), Lag: safe(o.Lag())}
	if stored, ok := o.Progress.Stored(); ok {
		info.StoredOffset = new(safe(stored))
	}
	return info
}

// NewOffsets translates a list.
func NewOffsets(offsets []iggy.ConsumerOffset) []ConsumerOffsetInfo {
	return mapped(offsets, NewOffset)
}

// StoreOffsetRequest sets a stored offset.
type StoreOffsetRequest struct {
	// The last message done. Reading goes on after it.
	StoredOffset  *uint64 `json:"stored_offset" validate:"omitnil,max=9007199254740991" example:"41"`
	PartitionID   ignored `json:"partition_id" swaggerignore:"true"`
	CurrentOffset *uint64 `json:"current_offset" swaggerignore:"true"`
	Lag           ignored `json:"lag" swaggerignore:"true"`
} // @name StoreOffsetRequest

// Progress returns what to store. A ConsumerOffsetInfo that was read with nothing stored, and is sent back whole, stores nothing.
func (r *StoreOffsetRequest) Progress() (progress iggy.Progress, store bool, err error) {
	switch {
	case r.StoredOffset != nil:
		return iggy.StoredAt(*r.StoredOffset), true, nil
	case r.CurrentOffset != nil:
		return progress, false, nil
	}
	return progress, false, iggy.Invalid(iggy.InvalidField, "stored_offset", "is required. DELETE forgets an offset")
}
