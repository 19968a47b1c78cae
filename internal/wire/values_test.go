package wire

import (
	"encoding/hex"
	"fmt"
	"math/big"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"iggy-gateway/internal/iggy"
)

// This file turns the JSON values of a recording into protocol values, without the codec. A malformed recording panics.

type object map[string]any

func asObject(value any) object {
	if o, ok := value.(object); ok {
		return o
	}
	o, _ := value.(map[string]any)
	return o
}

// first returns the value of the first name that is present. Case and underscores do not count.
func (o object) first(names ...string) any {
	plain := func(s string) string { return strings.ToLower(strings.ReplaceAll(s, "_", "")) }
	for _, name := range names {
		for key, value := range o {
			if plain(key) == plain(name) {
				return value
			}
		}
	}
	return nil
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func number(value any) uint64 {
	if value == nil {
		return 0
	}
	return must(strconv.ParseUint(fmt.Sprint(value), 10, 64))
}

func list(value any) []any {
	items, _ := value.([]any)
	return items
}

// synonyms has the recordings' names for a field, in order of preference, where they differ from its own.
var synonyms = map[string][]string{
	"Current": {"current_offset", "current"}, "Stored": {"stored_offset"}, "Offset": {"offset", "base_offset"},
	"Stream": {"stream", "stream_id"}, "Topic": {"topic", "topic_id"}, "Group": {"group", "group_id"},
	"Partition": {"partition", "partition_id"}, "Partitions": {"partitions", "partitions_count"},
	"Size": {"size", "size_bytes"}, "Messages": {"messages", "messages_count"}, "Segments": {"segments", "segments_count"},
	"Expiry": {"expiry", "message_expiry"}, "Given": {"options"}, "Defaulted": {"defaulted_options"},
	"Status": {"user_status", "node_status", "status"}, "Host": {"host", "ip"}, "Username": {"name", "user"},
	"Protocol": {"version"}, "SDK": {"sdk_name"}, "StreamID": {"id", "stream_id"}, "TopicID": {"id", "topic_id"},
	"ProcessID": {"pid"}, "MessagesSize": {"messages_size", "message_bytes"}, "OS": {"os", "os_name"},
	"Version": {"version", "server_version"}, "PollMessages": {"poll", "poll_messages"}, "SendMessages": {"send", "send_messages"},
}

type filler struct{ v Version }

// member fills a field from the object that holds it. The recordings do not nest what the codec groups in a struct.
func (f filler) member(dst reflect.Value, name string, o object) {
	names, ok := synonyms[name]
	if !ok {
		names = []string{name}
	}
	value := o.first(names...)
	if _, id := dst.Interface().(iggy.Identifier); dst.Kind() == reflect.Struct && !id && name != "Global" && name != "Partitioning" {
		value = o
	}
	switch p := dst.Addr().Interface().(type) {
	case *Greeting:
		if f.v.Numbered() {
			f.fields(dst, o)
		}
	case *[]iggy.Message:
		*p = f.messages(o)
	case *iggy.Partitioning:
		*p = partitioningOf(o)
	case *bool:
		*p = value == true || slices.ContainsFunc(list(o.first("rights", "allow")), func(right any) bool {
			return object{right.(string): true}.first(names...) != nil
		})
	default:
		if value != nil {
			f.fill(dst, value)
		}
		if p, ok := p.(*uint64); ok && f.v == V00 && value != nil && slices.Contains([]string{"Expiry", "RunTime", "StartTime"}, name) {
			if *p *= 1e6; *p == 0 && name == "Expiry" {
				*p = iggy.Unlimited
			}
		}
	}
}

func (f filler) fill(dst reflect.Value, value any) {
	o := asObject(value)
	switch p := dst.Addr().Interface().(type) {
	case *iggy.Identifier:
		*p = identifierOf(value)
	case *iggy.Field:
		*p = fieldOf(o)
	case *iggy.Consumer:
		*p = iggy.Consumer{Group: o.first("consumer_kind", "kind") == "group", ID: identifierOf(o["consumer"])}
	case *iggy.Start:
		kind := slices.Index([]any{"offset", "timestamp", "first", "last", "next"}, o["strategy"])
		*p = iggy.Start{Kind: iggy.StartKind(kind + 1), Value: number(o["value"])}
	case *iggy.GlobalRights:
		if o == nil {
			o = object{"rights": value}
		}
		f.fields(dst, o)
	case *iggy.Topic:
		if f.fields(dst, o); f.v == V00 {
			p.MaxSize = iggy.Unlimited
		} else if f.v == V010 {
			expiry, _ := p.Option("message_expiry")
			maxSize, _ := p.Option("max_topic_size")
			p.Expiry, p.MaxSize = number(expiry.Text()), number(maxSize.Text())
		}
	default:
		f.byKind(dst, value)
	}
}

func (f filler) fields(dst reflect.Value, o object) {
	for field, value := range dst.Fields() {
		f.member(value, field.Name, o)
	}
}

func (f filler) byKind(dst reflect.Value, value any) {
	switch dst.Kind() {
	case reflect.Struct:
		f.fields(dst, asObject(value))
	case reflect.Pointer:
		dst.Set(reflect.New(dst.Type().Elem()))
		f.fill(dst.Elem(), value)
	case reflect.Slice:
		items := list(value)
		dst.Set(reflect.MakeSlice(dst.Type(), len(items), len(items)))
		for i, item := range items {
			f.fill(dst.Index(i), item)
		}
	case reflect.String:
		dst.SetString(value.(string))
	case reflect.Float32:
		dst.SetFloat(must(strconv.ParseFloat(fmt.Sprint(value), 32)))
	default:
		dst.SetUint(number(value))
	}
}

func identifierOf(value any) iggy.Identifier {
	if name, ok := value.(string); ok {
		return must(iggy.Name(name))
	}
	return iggy.Number(uint32(number(value)))
}

func unhex(value any) []byte { return must(hex.DecodeString(value.(string))) }

func fieldOf(o object) iggy.Field {
	field := iggy.Field{Key: o["key"].(string)}
	name, named := o["kind"].(string)
	if !named {
		field.Kind = iggy.FieldKind(number(o["kind"]))
		if o["value_hex"] != nil {
			field.Value = unhex(o["value_hex"])
		}
		for _, b := range list(o["bytes"]) {
			field.Value = append(field.Value, byte(number(b)))
		}
		return field
	}
	if field.Kind, _ = iggy.ParseFieldKind(name); field.Kind == iggy.Raw {
		field.Value = unhex(o["value"])
		return field
	}
	return must(iggy.ParseField(field.Key, field.Kind, fmt.Sprint(o["value"])))
}

func partitioningOf(o object) iggy.Partitioning {
	if nested := asObject(o["partitioning"]); nested != nil {
		o = nested
	}
	switch partition := o.first("partition", "partition_id"); {
	case partition != nil:
		return iggy.Partitioning{Kind: iggy.ByPartition, Partition: uint32(number(partition))}
	case o["key_hex"] != nil:
		return iggy.Partitioning{Kind: iggy.ByKey, Key: string(unhex(o["key_hex"]))}
	case o["key"] != nil:
		return iggy.Partitioning{Kind: iggy.ByKey, Key: o["key"].(string)}
	}
	return iggy.Partitioning{Kind: iggy.Balanced}
}

// numberedHeader lays out a string under a uint32 key, which the codec keeps as a raw block.
func numberedHeader(o object) []byte {
	text := o["value"].(string)
	block := le.AppendUint32([]byte{byte(iggy.Uint32), 4, 0, 0, 0}, uint32(number(o["key"])))
	return append(le.AppendUint32(append(block, byte(iggy.String)), uint32(len(text))), text...)
}

// messages reads those of a send, a poll or a batch.
func (f filler) messages(o object) []iggy.Message {
	var messages []iggy.Message
	for _, batch := range list(o["batches"]) {
		messages = append(messages, f.messages(asObject(batch))...)
	}
	for _, item := range list(o["messages"]) {
		values := asObject(item)
		m := iggy.Message{
			Offset:    number(values["offset"]),
			Timestamp: number(values["timestamp"]) + number(o["base_time"]),
			Origin:    number(values["origin_timestamp"]) + number(o["origin_time"]) + number(values["time_delta"]),
		}
		id, _ := new(big.Int).SetString(fmt.Sprint(values["id"]), 10)
		id.FillBytes(m.ID[:])
		if text, ok := values["text"].(string); ok {
			m.Payload = []byte(text)
		} else {
			m.Payload = unhex(values.first("payload_hex", "hex"))
		}
		if headers := list(values["headers"]); len(headers) == 1 && asObject(headers[0])["key_kind"] == "uint32" {
			m.RawHeaders = numberedHeader(asObject(headers[0]))
		} else {
			f.fill(reflect.ValueOf(&m.Headers).Elem(), headers)
		}
		messages = append(messages, m)
	}
	return messages
}
