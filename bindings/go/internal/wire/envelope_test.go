package wire

import (
	"math"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"
)

func TestEachRequestIsWhatTheRuntimeReads(t *testing.T) {
	members := (&Request{}).ProtoReflect().Descriptor().Oneofs().ByName("body").Fields()
	for i := range members.Len() {
		want := &Request{Id: math.MaxUint64, ClockUs: 300}
		body := want.ProtoReflect().Mutable(members.Get(i)).Message().Interface()
		if acquire := want.GetAcquire(); acquire != nil {
			acquire.Names = [][]byte{make([]byte, 500)}
		}
		frame, _ := AppendRequest([]byte("before"), want.Id, want.ClockUs, body)
		message, _, _ := ParseFrame(frame[len("before"):])
		got := &Request{}
		if err := proto.Unmarshal(message, got); err != nil || !proto.Equal(got, want) {
			t.Errorf("got %v (%v), want %v", got, err, want)
		}
	}
}

func FuzzRepliesAreReadAsTheRuntimeReadsThem(f *testing.F) {
	var earlier []byte
	for _, reply := range []*Reply{
		{Id: 1 << 40, Body: &Reply_Granted{Granted: &Granted{Tokens: []uint64{7}, Ticket: []byte("t")}}},
		{Id: 2, Body: &Reply_Done{Done: &Done{Count: 3}}},
		{Id: 3, Body: &Reply_Lost{Lost: &Lost{Message: "gone"}}},
		{Body: &Reply_Done{Done: &Done{}}},
	} {
		message, _ := proto.Marshal(reply)
		for size := range len(message) + 1 {
			f.Add(message[:size])
			f.Add(slices.Concat(earlier, message[:size]))
		}
		earlier = message
	}
	var decoder Decoder
	f.Fuzz(func(t *testing.T, message []byte) {
		want := &Reply{}
		refusal := proto.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(message, want)
		got, err := decoder.Decode(message)
		if (err == nil) != (refusal == nil) || err == nil && !proto.Equal(got, want) {
			t.Errorf("got %v (%v), want %v (%v)", got, err, want, refusal)
		}
	})
}
