package sandbox

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize"

	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/wire"
)

const defaultSegmentSize = 1 << 30

type option struct {
	key       string
	kind      iggy.FieldKind
	otherwise string
	updatable bool
	values    []string // all that a string may be
}

func (m model) options() []option {
	unlimited := strconv.FormatUint(iggy.Unlimited, 10)
	options := []option{
		{iggy.OptionCompression, iggy.String, "none", m.Version == wire.V09, []string{"none", "gzip"}},
		{iggy.OptionExpiry, iggy.Uint64, unlimited, true, nil},
		{iggy.OptionMaxSize, iggy.Uint64, unlimited, true, nil},
		{"segment_size", iggy.Uint64, strconv.Itoa(defaultSegmentSize), false, nil},
		{"messages_required_to_save", iggy.Uint32, "1024", false, nil},
		{"size_of_messages_required_to_save", iggy.Uint64, "1048576", false, nil},
		{"preallocate_segments", iggy.Bool, "false", false, nil},
	}
	if !m.released {
		return append(options, option{"enforce_fsync", iggy.Bool, "false", false, nil})
	}
	durabilities := []string{"replicated", "persisted"}
	options = append(options,
		option{"durability", iggy.String, "replicated", false, durabilities},
		option{"consumer_offset_durability", iggy.String, "replicated", false, durabilities})
	if m.Version >= wire.V010 {
		options = append(options,
			option{"replication_factor", iggy.Uint32, "1", false, nil},
			option{"partition_resize_policy", iggy.String, "mutable", false, []string{"mutable", "fixed"}})
	}
	return options
}

func (o option) byDefault() iggy.Field {
	field, _ := iggy.ParseField(o.key, o.kind, o.otherwise) // the table's own values fit
	return field
}

// canonical returns a value in the option's own kind. Any value may be given as a string.
func (o option) canonical(given iggy.Field) iggy.Field {
	refuseIf(!given.Valid() || given.Kind != o.kind && given.Kind != iggy.String, iggy.StatusInvalidOption)
	text := given.Text()
	if size, err := humanize.ParseBytes(text); err == nil && o.kind == iggy.Uint64 && given.Kind == iggy.String {
		text = strconv.FormatUint(size, 10)
	}
	field, err := iggy.ParseField(o.key, o.kind, text)
	refuseIf(err != nil || o.values != nil && !slices.Contains(o.values, text), iggy.StatusInvalidOption)
	return field
}

// configure applies the settings of a create or an update.
func (c *conn) configure(t *topic, fixed wire.Settings, given []iggy.Field, create bool) {
	if c.model.Numbered() {
		c.applyOptions(t, given, create)
	} else {
		fatalIf(c.model.Version == wire.V00 && fixed.Expiry != iggy.Unlimited, "an expiry makes the cleaner delete a segment that is in use")
		fatalIf(c.model.Version > wire.V00 && !create && fixed.MaxSize == 0, "an update stores a size cap of 0, and retention deletes everything")
		t.Expiry, t.MaxSize = cmp.Or(fixed.Expiry, iggy.Unlimited), cmp.Or(fixed.MaxSize, iggy.Unlimited)
		t.Compression, t.Replication, t.segmentSize = fixed.Compression, max(fixed.Replication, 1), defaultSegmentSize
	}
	refuseIf(t.MaxSize < t.segmentSize && (create || c.model.Numbered()), iggy.StatusInvalidTopicSize)
}

func (c *conn) applyOptions(t *topic, given []iggy.Field, create bool) {
	known := c.model.options()
	t.Given = slices.Clone(t.Given)
	for _, field := range given {
		i := slices.IndexFunc(known, func(o option) bool { return o.key == field.Key })
		refuseIf(i < 0, iggy.StatusUnknownOption)
		refuseIf(!create && !known[i].updatable && c.model.Version >= wire.V010, iggy.StatusOptionNotUpdatable)
		refuseIf(!create && !known[i].updatable, iggy.StatusUnknownOption)
		field = known[i].canonical(field)
		if field.Text() != "0" {
			t.Given = append(slices.DeleteFunc(t.Given, func(f iggy.Field) bool { return f.Key == field.Key }), field)
		}
	}
	t.Defaulted = nil
	for _, o := range known {
		if _, set := iggy.FindField(t.Given, o.key); !set {
			t.Defaulted = append(t.Defaulted, o.byDefault())
		}
	}
	for _, block := range [][]iggy.Field{t.Given, t.Defaulted} {
		slices.SortFunc(block, func(a, b iggy.Field) int { return cmp.Compare(a.Key, b.Key) })
	}
	number := func(key string) uint64 {
		field, _ := t.Option(key)
		n, _ := strconv.ParseUint(field.Text(), 10, 64) // it is canonical
		return n
	}
	t.Expiry, t.MaxSize, t.segmentSize = number(iggy.OptionExpiry), number(iggy.OptionMaxSize), number("segment_size")
	refuseIf(t.segmentSize < 1<<20 || t.segmentSize > defaultSegmentSize || t.segmentSize%512 != 0, iggy.StatusInvalidOption)
	compression, _ := t.Option(iggy.OptionCompression)
	t.Compression = uint8(1 + slices.Index(known[0].values, compression.Text()))
}
