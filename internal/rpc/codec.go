package rpc

import (
	"bytes"
	"context"
	"io"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connectproto"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// NewJSONCodec returns the codec of JSON calls. A misspelt field must be an error, not a record
// stored without its value.
func NewJSONCodec() connect.Codec {
	strict := connectproto.NewJSONCodec()
	strict.UnmarshalOptions.DiscardUnknown = false
	return strict
}

// binaryCodec decodes a message in the buffer that it has arrived in. Connect's own copies it first.
type binaryCodec struct{ *connectproto.BinaryCodec }

func newBinaryCodec() binaryCodec { return binaryCodec{connectproto.NewBinaryCodec()} }

func (c binaryCodec) UnmarshalRead(ctx context.Context, src io.Reader, msg any) error {
	buffer, buffered := src.(*bytes.Buffer)
	if message, ok := msg.(proto.Message); ok && buffered {
		return c.UnmarshalOptions.Unmarshal(buffer.Next(buffer.Len()), message)
	}
	return c.BinaryCodec.UnmarshalRead(ctx, src, msg)
}

// handOver passes a message within the process without copying its bytes. Its sender must be done with them.
func handOver(dst, src any) error {
	to := dst.(proto.Message).ProtoReflect()
	src.(proto.Message).ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		to.Set(field, value)
		return true
	})
	return nil
}
