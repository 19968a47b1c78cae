package translate

import (
	"iggy-gateway/internal/consume"
	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/seal"
)

const (
	receiptVersion = 1
	receiptPurpose = "receipt v1"
)

// Receipts seals and opens receipts.
type Receipts struct {
	Sealer *seal.Sealer
	// Issuer is the same for the replicas that honour each other's receipts. It travels in clear,
	// so that a receipt from elsewhere can be told from a forged one even when the secrets differ.
	Issuer uint32
}

// Encode returns a receipt's text.
func (s *Receipts) Encode(r *consume.Receipt) string {
	plain := appendNumbers(make([]byte, 0, 128), r.Process, uint64(r.Issued), uint64(r.Group.Topic.ID), r.Group.Topic.CreatedAt,
		uint64(r.Group.ID), uint64(r.Group.NameHash), uint64(r.User), uint64(r.Partition), r.Base.Next, r.Last.Offset, r.Last.Timestamp)
	head := appendNumbers(append(make([]byte, 0, 192), receiptVersion), uint64(s.Issuer))
	return string(appendPacked(nil, s.Sealer.Seal(head, receiptPurpose, appendTexts(plain, r.Member))))
}

// Decode is the inverse of Encode.
func (s *Receipts) Decode(text string) (*consume.Receipt, error) {
	version, fields, ok := unpack(text)
	head := fieldReader{rest: fields}
	switch issuer := head.u32(); {
	case ok && version != receiptVersion:
		return nil, iggy.Errorf(iggy.OutdatedReceipt,
			"The receipt has version %d, and this gateway reads version %d. Nothing was stored; receive again.", version, receiptVersion)
	case !ok || head.failed:
		return nil, iggy.Errorf(iggy.InvalidReceipt, "The receipt is damaged or cut short. Nothing was stored; pass it exactly as it was given.")
	case issuer != s.Issuer:
		return nil, iggy.Errorf(iggy.WrongReplica,
			"Another gateway issued the receipt. Nothing was stored. Send it to that one, or join the replicas with --peers and --secret.")
	}
	plain, _ := s.Sealer.Open(receiptPurpose, head.rest) // nothing, if it does not open
	f := fieldReader{rest: plain}
	r := &consume.Receipt{
		Process: f.u64(), Issued: int64(f.u64()),
		Group: consume.GroupKey{Topic: iggy.TopicKey{ID: f.u32(), CreatedAt: f.u64()}, ID: f.u32(), NameHash: f.u32()},
		User:  f.u32(), Partition: f.u32(), Base: iggy.Progress{Next: f.u64()},
		Last: iggy.Mark{Offset: f.u64(), Timestamp: f.u64()}, Member: f.text(),
	}
	if !f.whole() {
		return nil, iggy.Errorf(iggy.InvalidReceipt,
			"The receipt was altered, or sealed with a secret that this gateway no longer has. Nothing was stored; receive again.")
	}
	return r, nil
}
