package backend

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/wire"
)

// Option keys that the gateway acts on.
const (
	optionDurability  = "durability"
	optionFsync       = "enforce_fsync"
	optionSaveEvery   = "messages_required_to_save"
	optionReplication = "replication_factor"
)

// compressions are the values of the compression field, which counts from 1.
var compressions = []string{"none", "gzip"}

// TopicSettings is a topic write. Whatever is zero or nil gets the server's default, or stays as it is.
type TopicSettings struct {
	Name    string
	Expiry  uint64
	MaxSize uint64
	Durable *bool
	Options map[string]string
}

// Durable reports whether a topic's sends are on disk before they are answered.
func Durable(t *iggy.Topic) bool {
	is := func(key, want string) bool {
		f, ok := t.Option(key)
		return ok && f.Valid() && f.Text() == want
	}
	return is(optionDurability, "persisted") || is(optionFsync, "true") && is(optionSaveEvery, "1")
}

// Options returns the options that a topic was given, apart from its expiry and size cap.
func Options(t *iggy.Topic) map[string]string {
	options := map[string]string{}
	for _, f := range t.Given {
		if f.Valid() && f.Key != wire.OptionExpiry && f.Key != wire.OptionMaxSize && f.Key != wire.OptionName {
			options[f.Key] = f.Text()
		}
	}
	if i := int(t.Compression) - 1; i > 0 && i < len(compressions) {
		options[wire.OptionCompression] = compressions[i]
	}
	if t.Replication > 1 {
		options[optionReplication] = strconv.Itoa(int(t.Replication))
	}
	return options
}

// changesTo drops what the topic already has, so that a topic that was read can be written back.
func (s TopicSettings) changesTo(t *iggy.Topic) (TopicSettings, error) {
	if s.Durable != nil && *s.Durable != Durable(t) {
		return s, iggy.Invalid(iggy.InvalidField, "durable", "can be chosen only when a topic is created")
	}
	s.Durable = nil
	if s.Name == t.Name {
		s.Name = ""
	}
	if s.Expiry == t.Expiry {
		s.Expiry = 0
	}
	if s.MaxSize == t.MaxSize {
		s.MaxSize = 0
	}
	current := Options(t)
	s.Options = maps.Clone(s.Options)
	maps.DeleteFunc(s.Options, func(key, value string) bool { return value != "" && current[key] == value })
	return s, nil
}

func (s TopicSettings) empty() bool {
	return s.Name == "" && s.Expiry == 0 && s.MaxSize == 0 && len(s.Options) == 0
}

// encode puts the settings in the form that a server takes. Before 0.9 a write sets every field, so base fills the rest.
func (s TopicSettings) encode(srv *server, base *iggy.Topic) (wire.Settings, []iggy.Field, error) {
	for _, key := range slices.Sorted(maps.Keys(s.Options)) {
		if known := srv.optionKeys(); !slices.Contains(known, key) {
			return wire.Settings{}, nil, errUnknownOption(key, known)
		}
	}
	if srv.version.Numbered() {
		options, err := s.asOptions(srv)
		return wire.Settings{}, options, err
	}
	fixed, err := s.asFixedFields(srv.version, base)
	return fixed, nil, err
}

func errUnknownOption(key string, known []string) error {
	if len(known) == 0 {
		return iggy.Invalid(iggy.InvalidOption, "options."+key, "cannot be set: this Iggy server has no topic options")
	}
	return iggy.Invalid(iggy.InvalidOption, "options."+key, "is not an option of this Iggy server, which has %s", strings.Join(known, ", "))
}

// optionKeys lists what may stand in a topic's options. Its name, expiry and size cap have fields of their own.
func (srv *server) optionKeys() []string {
	if keys := srv.options.Load(); keys != nil {
		return slices.DeleteFunc(slices.Clone(*keys), func(key string) bool {
			return key == wire.OptionExpiry || key == wire.OptionMaxSize || key == wire.OptionName
		})
	}
	if srv.version == wire.V00 {
		return nil
	}
	return []string{wire.OptionCompression, optionReplication}
}

// released reports whether this is 0.9.0 or later. Nothing but its option keys tells the release from its pre-releases.
func (srv *server) released() bool { return slices.Contains(srv.optionKeys(), optionDurability) }

func (s TopicSettings) asOptions(srv *server) ([]iggy.Field, error) {
	texts := map[string]string{}
	if s.Durable != nil && *s.Durable {
		texts = map[string]string{optionFsync: "true", optionSaveEvery: "1"}
		if srv.released() {
			texts = map[string]string{optionDurability: "persisted"}
		}
	}
	for key, value := range s.Options {
		if needed, ok := texts[key]; ok && needed != value {
			return nil, iggy.Invalid(iggy.InvalidOption, "options."+key, `must be %q, or absent, with "durable": true`, needed)
		}
		texts[key] = value
	}
	var options []iggy.Field
	for _, key := range slices.Sorted(maps.Keys(texts)) {
		option, err := iggy.ParseField(key, iggy.String, texts[key])
		if err != nil {
			return nil, iggy.Invalid(iggy.InvalidOption, "options."+key, "%v", err)
		}
		options = append(options, option)
	}
	if s.MaxSize != 0 {
		options = append(options, iggy.Uint64Field(wire.OptionMaxSize, s.MaxSize))
	}
	if s.Expiry != 0 {
		options = append(options, iggy.Uint64Field(wire.OptionExpiry, s.Expiry))
	}
	return options, nil
}

func (s TopicSettings) asFixedFields(v wire.Version, base *iggy.Topic) (wire.Settings, error) {
	fixed := wire.Settings{Compression: base.Compression, Expiry: base.Expiry, MaxSize: base.MaxSize, Replication: base.Replication}
	switch {
	case s.Durable != nil && *s.Durable:
		return fixed, errNotSupported(v, "has no durable topics: only its own configuration says when messages reach the disk")
	case v == wire.V00 && s.MaxSize != 0 && s.MaxSize != iggy.Unlimited:
		return fixed, errNotSupported(v, "cannot cap a topic's size. Leave max_size_bytes at 0")
	}
	if s.Expiry != 0 {
		fixed.Expiry = s.Expiry
	}
	if s.MaxSize != 0 {
		fixed.MaxSize = s.MaxSize
	}
	if base.CreatedAt != 0 { // another client's update may have stored a 0
		fixed.Expiry, fixed.MaxSize = orUnlimited(fixed.Expiry), orUnlimited(fixed.MaxSize)
	}
	if name, ok := s.Options[wire.OptionCompression]; ok {
		if fixed.Compression = uint8(slices.Index(compressions, name) + 1); fixed.Compression == 0 {
			return fixed, iggy.Invalid(iggy.InvalidOption, "options."+wire.OptionCompression, `must be "none" or "gzip"`)
		}
	}
	if text, ok := s.Options[optionReplication]; ok {
		factor, err := strconv.ParseUint(text, 10, 8)
		if fixed.Replication = uint8(factor); err != nil || factor == 0 {
			return fixed, iggy.Invalid(iggy.InvalidOption, "options."+optionReplication, "must be a number from 1 to 255")
		}
	}
	return fixed, nil
}

func orUnlimited(limit uint64) uint64 {
	if limit == 0 {
		return iggy.Unlimited
	}
	return limit
}
