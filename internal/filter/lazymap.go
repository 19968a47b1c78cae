package filter

import (
	"reflect"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
)

// members is what a lazyMap is made of.
type members interface {
	find(name string) (ref.Val, bool)
	all() traits.Mapper
}

// A lazyMap is a traits.Mapper that finds one member without decoding the others, which is all that most expressions need.
type lazyMap[M members] struct{ members M }

func (m lazyMap[M]) Find(key ref.Val) (ref.Val, bool) {
	name, isText := key.(types.String)
	if !isText {
		return nil, false
	}
	return m.members.find(string(name))
}

func (m lazyMap[M]) Get(key ref.Val) ref.Val {
	value, found := m.Find(key)
	if !found {
		return types.NewErr("no such key: %v", key)
	}
	return value
}

func (m lazyMap[M]) Contains(key ref.Val) ref.Val {
	_, found := m.Find(key)
	return types.Bool(found)
}

func (m lazyMap[M]) Iterator() traits.Iterator         { return m.members.all().Iterator() }
func (m lazyMap[M]) Size() ref.Val                     { return m.members.all().Size() }
func (m lazyMap[M]) Type() ref.Type                    { return types.MapType }
func (m lazyMap[M]) ConvertToType(to ref.Type) ref.Val { return m.members.all().ConvertToType(to) }
func (m lazyMap[M]) ConvertToNative(t reflect.Type) (any, error) {
	return m.members.all().ConvertToNative(t)
}
func (m lazyMap[M]) Value() any { return m.members }

func (m lazyMap[M]) Equal(other ref.Val) ref.Val {
	if _, isMap := other.(traits.Mapper); !isMap {
		return types.False
	}
	return m.members.all().Equal(other)
}
