package sandbox

import (
	"maps"
	"slices"

	"iggy-gateway/internal/iggy"
)

// registry holds things by id and by name.
type registry[T any] struct {
	byID   map[uint32]*T
	byName map[string]uint32
}

func (r *registry[T]) find(id iggy.Identifier) *T {
	number, numeric := id.Number()
	if name, _ := id.Name(); !numeric {
		number, numeric = r.byName[name]
		if !numeric {
			return nil
		}
	}
	return r.byID[number]
}

// free returns the lowest unused id from first on.
func (r *registry[T]) free(first uint32) uint32 {
	for r.byID[first] != nil {
		first++
	}
	return first
}

func (r *registry[T]) add(id uint32, name string, item *T, idTaken, nameTaken iggy.Status) {
	_, named := r.byName[name]
	refuseIf(r.byID[id] != nil, idTaken)
	refuseIf(named, nameTaken)
	if r.byID == nil {
		r.byID, r.byName = map[uint32]*T{}, map[string]uint32{}
	}
	r.byID[id], r.byName[name] = item, id
}

// rename leaves the old name in place if keepOld is set, as 0.0.33 does.
func (r *registry[T]) rename(id uint32, name *string, to string, nameTaken iggy.Status, keepOld bool) {
	owner, taken := r.byName[to]
	refuseIf(taken && owner != id, nameTaken)
	if !keepOld {
		delete(r.byName, *name)
	}
	r.byName[to], *name = id, to
}

func (r *registry[T]) remove(id uint32, name string) {
	delete(r.byID, id)
	delete(r.byName, name)
}

// all lists in descending id order. Real servers promise no order for most lists, so a client must sort.
func (r *registry[T]) all() []*T {
	var items []*T
	for _, id := range slices.Backward(slices.Sorted(maps.Keys(r.byID))) {
		items = append(items, r.byID[id])
	}
	return items
}
