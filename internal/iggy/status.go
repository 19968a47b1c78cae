package iggy

// Status is a server's numeric answer. 0 is success.
type Status uint32

// The statuses that the gateway or the sandbox acts on. A note in brackets names the only dialects that use one.
const (
	StatusInvalidCommand     Status = 3
	StatusInvalidFormat      Status = 4
	StatusUnavailableFeature Status = 5
	StatusDisconnected       Status = 8
	StatusNotFound           Status = 20
	StatusCannotLoad         Status = 21 // (0.0) an unknown user
	StatusStaleClient        Status = 30
	StatusUnauthenticated    Status = 40
	StatusUnauthorized       Status = 41
	StatusInvalidCredentials Status = 42
	StatusInvalidUsername    Status = 43
	StatusInvalidPassword    Status = 44
	StatusUserExists         Status = 46
	StatusUserInactive       Status = 47
	StatusCannotDeleteRoot   Status = 48
	StatusCannotChangeRoot   Status = 49
	StatusInvalidTokenName   Status = 50
	StatusTokenExists        Status = 51
	StatusTooManyTokens      Status = 52
	StatusInvalidToken       Status = 53
	StatusTokenExpired       Status = 54
	StatusTooManyUsers       Status = 55
	StatusInvalidTokenExpiry Status = 56
	StatusNotCommitted       Status = 57 // the write may or may not have been applied
	StatusNotAccepted        Status = 58 // the write was not applied
	StatusAlreadyApplied     Status = 59
	StatusByteCapTooSmall    Status = 80 // (0.10)
	StatusRequestTooOld      Status = 85 // (0.10)
	StatusStaleContext       Status = 87 // (0.10) the partition was deleted or created again
	StatusLifecycleBusy      Status = 88 // (0.10)
	StatusNotPrimary         Status = 89 // (0.10)
	StatusTooManyWaiting     Status = 90 // (0.10)
	StatusClientNotFound     Status = 100

	StatusStreamIDNotFound   Status = 1009
	StatusStreamNameNotFound Status = 1010
	StatusStreamIDExists     Status = 1011
	StatusStreamNameExists   Status = 1012
	StatusInvalidTopicSize   Status = 1019
	StatusTooManyStreams     Status = 1020

	StatusTopicIDNotFound       Status = 2010
	StatusTopicNameNotFound     Status = 2011
	StatusTopicIDExists         Status = 2012
	StatusTopicNameExists       Status = 2013
	StatusTooManyPartitions     Status = 2015
	StatusInvalidReplication    Status = 2018
	StatusInvalidPartitionCount Status = 2019
	StatusTooManyTopics         Status = 2021
	StatusPartitionCap          Status = 2022
	StatusFixedPartitions       Status = 2023

	StatusPartitionNotFound  Status = 3007
	StatusNoPartitions       Status = 3008
	StatusPartitionIDsSpent  Status = 3013
	StatusPartitionRecreated Status = 3014
	StatusOffsetNotFound     Status = 3021
	StatusNotResolved        Status = 3022 // (0.8) the member does not own the partition
	StatusTooManyOffsets     Status = 3024

	StatusInvalidCount       Status = 4009
	StatusUnknownOption      Status = 4041
	StatusInvalidOption      Status = 4042
	StatusInvalidOffset      Status = 4100
	StatusOptionNotUpdatable Status = 4103
	StatusOptionReadOnly     Status = 4105
	StatusCriticalOption     Status = 4107
	StatusRootUnchangeable   Status = 4108

	StatusGroupIDNotFound   Status = 5000
	StatusGroupIDExists     Status = 5001
	StatusGroupNameNotFound Status = 5003
	StatusGroupNameExists   Status = 5004
	StatusNotMember         Status = 5006
	StatusNotOwner          Status = 5009
	StatusTooManyGroups     Status = 5010
)
