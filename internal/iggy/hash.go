package iggy

import "github.com/OneOfOne/xxhash"

// Hash is the XXH32 by which Iggy turns a key into a partition, and a consumer's name into its number.
func Hash(s string) uint32 { return xxhash.ChecksumString32(s) }

// KeyPartition returns the partition that servers and SDKs pick for key, among count partitions
// numbered from first. Where they are numbered from 1, a remainder of 0 means the last.
func KeyPartition(key string, first, count uint32) uint32 {
	partition := Hash(key) % count
	if partition < first {
		return count
	}
	return partition
}
