// Package wire holds the messages between a client and an agent, and their framing.
package wire

//go:generate ./generate.sh

import (
	"encoding/binary"
	"errors"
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

// AppendHeader begins the frame of a message of this size.
func AppendHeader(out []byte, size int) []byte {
	return binary.BigEndian.AppendUint64(append(out, 1), uint64(size))
}

// ParseFrame returns the message in the first frame of in, and the frame's size: 0 if it is not
// yet whole.
func ParseFrame(in []byte) (message []byte, size int, err error) {
	if len(in) > 0 && in[0] != 1 {
		return nil, 0, errors.New("a frame of an unknown type")
	}
	if len(in) < headerSize {
		return nil, 0, nil
	}
	length := binary.BigEndian.Uint64(in[1:])
	if length > MaxReply {
		return nil, 0, errors.New("a frame over 16 MiB")
	}
	if size = headerSize + int(length); len(in) < size {
		return nil, 0, nil
	}
	return in[headerSize:size], size, nil
}
