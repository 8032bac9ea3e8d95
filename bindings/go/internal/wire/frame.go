// Package wire holds the messages between a client and an agent, and their framing.
package wire

//go:generate ./generate.sh

import (
	"encoding/binary"
	"errors"

	"google.golang.org/protobuf/proto"
)

const (
	// Version is the protocol's.
	Version = 1
	// Greeting is what each side sends first.
	Greeting = "\x00SP\x00\x00\x10\x00\x00"
	// MaxRequest and MaxReply bound a frame's body.
	MaxRequest = 1 << 20
	MaxReply   = 16 << 20

	headerSize = 9
)

// AppendFrame appends message to out. On an error, out is returned as it was.
func AppendFrame(out []byte, message proto.Message) ([]byte, error) {
	header := [headerSize]byte{1}
	framed, err := proto.MarshalOptions{}.MarshalAppend(append(out, header[:]...), message)
	if err != nil {
		return out, err
	}
	binary.BigEndian.PutUint64(framed[len(out)+1:], uint64(len(framed)-len(out)-headerSize))
	return framed, nil
}

// ParseFrame reads the first frame of in into message, and returns how many bytes it took: none
// if the frame is not yet whole.
func ParseFrame(in []byte, message proto.Message) (int, error) {
	if len(in) > 0 && in[0] != 1 {
		return 0, errors.New("a frame of an unknown type")
	}
	if len(in) < headerSize {
		return 0, nil
	}
	length := binary.BigEndian.Uint64(in[1:])
	if length > MaxReply {
		return 0, errors.New("a frame over 16 MiB")
	}
	size := headerSize + int(length)
	if len(in) < size {
		return 0, nil
	}
	if (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(in[headerSize:size], message) != nil {
		return 0, errors.New("a malformed message")
	}
	return size, nil
}
