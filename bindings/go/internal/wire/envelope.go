// Request and Reply are envelopes: an id, and one body in a oneof. The runtime reaches a oneof's
// member by reflection, which costs more than the body does, so the envelopes are handled here.

package wire

import (
	"errors"
	"reflect"
	"sync"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// A Body is a member of Request's oneof.
type Body = proto.Message

const (
	idField      protowire.Number = 1
	clockField   protowire.Number = 2
	grantedField protowire.Number = 3
	doneField    protowire.Number = 4
)

var bodyFields = sync.OnceValue(func() map[reflect.Type]protoreflect.FieldNumber {
	request := (&Request{}).ProtoReflect()
	members := request.Descriptor().Oneofs().ByName("body").Fields()
	numbers := map[reflect.Type]protoreflect.FieldNumber{}
	for i := range members.Len() {
		body := request.NewField(members.Get(i)).Message().Interface()
		numbers[reflect.TypeOf(body)] = members.Get(i).Number()
	}
	return numbers
})

// AppendRequest appends the frame of a Request to out.
func AppendRequest(out []byte, id, clockUs uint64, body Body) ([]byte, error) {
	var room [32]byte
	size := proto.Size(body)
	head := appendNumber(appendNumber(room[:0], idField, id), clockField, clockUs)
	head = protowire.AppendTag(head, bodyFields()[reflect.TypeOf(body)], protowire.BytesType)
	head = protowire.AppendVarint(head, uint64(size))
	out = append(AppendHeader(out, len(head)+size), head...)
	return proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(out, body)
}

func appendNumber(out []byte, field protowire.Number, number uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(out, field, protowire.VarintType), number)
}

// A Decoder reads replies. The zero value is ready for use.
type Decoder struct {
	reply Reply
}

// Decode returns a Reply that is good until the next call. Its body may be kept.
func (d *Decoder) Decode(message []byte) (*Reply, error) {
	var into proto.Message
	switch id, field, body := openEnvelope(message); field {
	case grantedField:
		granted := &Reply_Granted{Granted: &Granted{}}
		d.reply.Id, d.reply.Body, into, message = id, granted, granted.Granted, body
	case doneField:
		done := &Reply_Done{Done: &Done{}}
		d.reply.Id, d.reply.Body, into, message = id, done, done.Done, body
	default:
		into = &d.reply
	}
	if (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(message, into) != nil {
		return nil, errors.New("a malformed message")
	}
	return &d.reply, nil
}

// openEnvelope gives field 0 unless the message is just an id and then a body.
func openEnvelope(message []byte) (id uint64, field protowire.Number, body []byte) {
	field, kind, size := protowire.ConsumeTag(message)
	if field != idField || kind != protowire.VarintType {
		return 0, 0, nil
	}
	message = message[size:]
	if id, size = protowire.ConsumeVarint(message); size < 0 {
		return 0, 0, nil
	}
	message = message[size:]
	if field, kind, size = protowire.ConsumeTag(message); kind != protowire.BytesType {
		return 0, 0, nil
	}
	message = message[size:]
	if body, size = protowire.ConsumeBytes(message); size != len(message) {
		return 0, 0, nil
	}
	return id, field, body
}
