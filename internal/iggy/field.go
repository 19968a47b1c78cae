package iggy

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"unicode/utf8"
)

// Field is a typed key and value: a message header or a topic option.
type Field struct {
	Key   string
	Kind  FieldKind
	Value []byte // numbers are little-endian
}

// FieldKind is the type of a Field's value.
type FieldKind uint8

// The values are the wire's.
const (
	Raw FieldKind = iota + 1
	String
	Bool
	Int8
	Int16
	Int32
	Int64
	Int128
	Uint8
	Uint16
	Uint32
	Uint64
	Uint128
	Float32
	Float64
)

// FieldKindNames lists the kinds' names in wire order.
var FieldKindNames = []string{
	"raw", "string", "bool", "int8", "int16", "int32", "int64", "int128",
	"uint8", "uint16", "uint32", "uint64", "uint128", "float32", "float64",
}

// ParseFieldKind returns the kind with this name.
func ParseFieldKind(name string) (FieldKind, bool) {
	i := slices.Index(FieldKindNames, name)
	return FieldKind(i + 1), i >= 0
}

func (k FieldKind) String() string {
	if k < Raw || k > Float64 {
		return "kind " + strconv.Itoa(int(k))
	}
	return FieldKindNames[k-1]
}

// width is the size of a number or bool, and 0 for other kinds.
func (k FieldKind) width() int {
	switch {
	case k == Bool:
		return 1
	case k >= Int8 && k <= Int128:
		return 1 << (k - Int8)
	case k >= Uint8 && k <= Uint128:
		return 1 << (k - Uint8)
	case k == Float32 || k == Float64:
		return 4 << (k - Float32)
	}
	return 0
}

// StringField returns a Field that holds text.
func StringField(key, value string) Field { return Field{key, String, []byte(value)} }

// Uint64Field returns a Field that holds n.
func Uint64Field(key string, n uint64) Field {
	return Field{key, Uint64, binary.LittleEndian.AppendUint64(nil, n)}
}

// FindField returns the first field with this key.
func FindField(fields []Field, key string) (Field, bool) {
	for _, f := range fields {
		if f.Key == key {
			return f, true
		}
	}
	return Field{}, false
}

// Valid reports whether the field has a usable key and a value that fits its kind.
func (f Field) Valid() bool {
	if CheckName(f.Key) != nil || len(f.Value) == 0 || len(f.Value) > MaxName {
		return false
	}
	switch f.Kind {
	case Raw:
		return true
	case String:
		return utf8.Valid(f.Value)
	case Bool:
		return len(f.Value) == 1 && f.Value[0] <= 1
	default:
		return len(f.Value) == f.Kind.width()
	}
}

// Text writes the value of a Valid field in the form that ParseField reads: raw bytes as base64, numbers in decimal.
func (f Field) Text() string {
	switch f.Kind {
	case Raw:
		return base64.StdEncoding.EncodeToString(f.Value)
	case String:
		return string(f.Value)
	case Bool:
		return strconv.FormatBool(f.Value[0] == 1)
	case Float32:
		return strconv.FormatFloat(float64(math.Float32frombits(binary.LittleEndian.Uint32(f.Value))), 'g', -1, 32)
	case Float64:
		return strconv.FormatFloat(math.Float64frombits(binary.LittleEndian.Uint64(f.Value)), 'g', -1, 64)
	}
	bigEndian := slices.Clone(f.Value)
	slices.Reverse(bigEndian)
	n := new(big.Int).SetBytes(bigEndian)
	if f.Kind <= Int128 && bigEndian[0] >= 0x80 {
		n.Sub(n, powerOfTwo(8*len(bigEndian)))
	}
	return n.String()
}

// ParseField is the inverse of Text. A string may be long, and is then Valid only in its Parts.
func ParseField(key string, kind FieldKind, text string) (Field, error) {
	value, ok := parseValue(kind, text)
	switch {
	case !ok && kind == Raw:
		return Field{}, errors.New("must be base64, as its kind is raw")
	case !ok:
		return Field{}, fmt.Errorf("is not a valid %s", kind)
	case len(value) == 0:
		return Field{}, errors.New("cannot be empty")
	case len(value) > MaxName && kind != String:
		return Field{}, fmt.Errorf("must hold 1 to %d bytes, not %d", MaxName, len(value))
	}
	return Field{key, kind, value}, nil
}

func parseValue(kind FieldKind, text string) ([]byte, bool) {
	switch kind {
	case Raw:
		value, err := base64.StdEncoding.DecodeString(text)
		return value, err == nil
	case String:
		return []byte(text), utf8.ValidString(text)
	case Bool:
		if text == "true" {
			return []byte{1}, true
		}
		return []byte{0}, text == "false"
	case Float32:
		f, err := strconv.ParseFloat(text, 32)
		return binary.LittleEndian.AppendUint32(nil, math.Float32bits(float32(f))), err == nil
	case Float64:
		f, err := strconv.ParseFloat(text, 64)
		return binary.LittleEndian.AppendUint64(nil, math.Float64bits(f)), err == nil
	default:
		return parseInteger(text, kind.width(), kind <= Int128)
	}
}

func parseInteger(text string, width int, signed bool) ([]byte, bool) {
	const longest = 40 // the digits of 2^128 and a sign
	if len(text) > longest {
		return nil, false
	}
	n, ok := new(big.Int).SetString(text, 10)
	lowest, beyond := new(big.Int), powerOfTwo(8*width)
	if signed {
		beyond = powerOfTwo(8*width - 1)
		lowest.Neg(beyond)
	}
	if !ok || n.Cmp(lowest) < 0 || n.Cmp(beyond) >= 0 {
		return nil, false
	}
	value := n.Mod(n, powerOfTwo(8*width)).FillBytes(make([]byte, width))
	slices.Reverse(value)
	return value, true
}

func powerOfTwo(bits int) *big.Int { return new(big.Int).Lsh(big.NewInt(1), uint(bits)) }
