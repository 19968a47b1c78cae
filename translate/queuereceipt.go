package translate

import (
	"fmt"
	"strings"

	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/pack"
	"iggy-gateway/internal/queue"
)

// A queue's receipt is not sealed, so that an ack stands on any gateway, whatever its secret. It gives no right.
const (
	queueReceiptPrefix  = "q_"
	queueReceiptVersion = 1
)

func appendQueueReceipt(dst []byte, r *queue.Receipt) []byte {
	var room [96]byte
	fields := pack.AppendNumbers(append(room[:0], queueReceiptVersion), r.Queue, r.Seek, uint64(r.Track), r.Offset, r.Timestamp, r.Lease)
	return pack.AppendText(append(dst, queueReceiptPrefix...), append(fields, r.ID[:]...))
}

func decodeQueueReceipts(field string, texts []string, limits *Limits) ([]queue.Receipt, error) {
	if len(texts) > limits.Messages {
		return nil, iggy.Invalid(iggy.TooManyMessages, field, "may hold %d receipts. Split the request", limits.Messages)
	}
	receipts := make([]queue.Receipt, len(texts))
	for i, text := range texts {
		var code iggy.Code
		if receipts[i], code = decodeQueueReceipt(text); code != "" {
			return nil, iggy.Invalid(code, fmt.Sprintf("%s[%d]", field, i), "%s. Nothing was changed", receiptFaults[code])
		}
	}
	return receipts, nil
}

var receiptFaults = map[iggy.Code]string{
	iggy.InvalidReceipt:  "is not a queue's receipt, or is damaged or cut short. Pass it exactly as it was given",
	iggy.OutdatedReceipt: "has a version that this gateway cannot read",
}

// decodeQueueReceipt returns a receipt, or the code of what is wrong with it.
func decodeQueueReceipt(text string) (queue.Receipt, iggy.Code) {
	packed, prefixed := strings.CutPrefix(text, queueReceiptPrefix)
	version, fields, intact := pack.Open(packed)
	switch {
	case !prefixed || !intact:
		return queue.Receipt{}, iggy.InvalidReceipt
	case version != queueReceiptVersion:
		return queue.Receipt{}, iggy.OutdatedReceipt
	}
	in := pack.Reader{Rest: fields}
	r := queue.Receipt{
		Queue: in.Uint64(), Seek: in.Uint64(), Track: in.Uint32(),
		Mark: iggy.Mark{Offset: in.UpTo(maxSafe), Timestamp: in.Uint64()}, Lease: in.Uint64(),
	}
	if in.Failed || len(in.Rest) != len(r.ID) {
		return queue.Receipt{}, iggy.InvalidReceipt
	}
	r.ID = iggy.MessageID(in.Rest)
	return r, ""
}
