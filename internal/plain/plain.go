// Package plain translates between the Go client's records and positions and those of the plain
// API, which the command line's JSON shares. It must never change a byte of a key or value.
package plain

import (
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/braid/braid/pkg/client"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
)

// Decode returns the record that m describes, sharing its bytes.
func Decode(m *logv1.Record) (r client.Record, err error) {
	if r.Key, err = either("key", m.GetKey(), m.GetKeyText()); err != nil {
		return r, err
	}
	if r.Value, err = either("value", m.GetValue(), m.GetValueText()); err != nil {
		return r, err
	}
	for i, h := range m.GetHeaders() {
		value, err := either("value", h.GetValue(), h.GetValueText())
		if err != nil {
			return r, fmt.Errorf("headers[%d]: %w", i, err)
		}
		r.Headers = append(r.Headers, client.Header{Name: h.GetName(), Value: value})
	}
	if t := m.GetTimestamp(); t != nil {
		if r.Timestamp = t.AsTime(); !t.IsValid() || r.Timestamp.IsZero() {
			return r, errors.New("the timestamp is outside the years 1678 to 2261; leave it out to use the time of appending")
		}
	}
	return r, nil
}

func either(field string, data []byte, text string) ([]byte, error) {
	switch {
	case text == "":
		return data, nil
	case len(data) > 0:
		return nil, fmt.Errorf("both %[1]s and %[1]sText are set; give one of them", field)
	}
	return []byte(text), nil
}

// Encode returns the messages of deliveries, sharing their bytes. With text, those keys and
// values that are UTF-8 are given as text.
func Encode(deliveries []client.Delivery, text bool) []*logv1.Record {
	// Nothing is allocated for each record, and those of a batch share the time of appending.
	messages, pointers := make([]logv1.Record, len(deliveries)), make([]*logv1.Record, len(deliveries))
	var appended *timestamppb.Timestamp
	for i := range deliveries {
		d, m := &deliveries[i], &messages[i]
		if i == 0 || !d.AppendTime.Equal(deliveries[i-1].AppendTime) {
			appended = timestamppb.New(d.AppendTime)
		}
		m.Range, m.Offset, m.AppendTime, pointers[i] = d.Range, &d.Offset, appended, m
		encodeContent(m, d, text)
	}
	return pointers
}

func encodeContent(m *logv1.Record, d *client.Delivery, text bool) {
	if m.Timestamp = m.GetAppendTime(); !d.Timestamp.Equal(d.AppendTime) {
		m.Timestamp = timestamppb.New(d.Timestamp)
	}
	if len(d.Key) > 0 {
		m.Key, m.KeyText = field(d.Key, text)
	}
	m.Value, m.ValueText = field(d.Value, text)
	for _, h := range d.Headers {
		header := &logv1.Header{Name: h.Name}
		header.Value, header.ValueText = field(h.Value, text)
		m.Headers = append(m.Headers, header)
	}
}

func field(data []byte, text bool) ([]byte, *string) {
	if text && utf8.Valid(data) {
		return nil, new(string(data))
	}
	return data, nil
}

// ParseFrom reads "start" or nothing, "end", an RFC 3339 time, or a duration before now.
func ParseFrom(text string, now time.Time) (client.Position, error) {
	switch text {
	case "", "start":
		return client.Start(), nil
	case "end":
		return client.End(), nil
	}
	if t, err := time.Parse(time.RFC3339, text); err == nil {
		return client.AtTime(t), nil
	}
	if ago, err := time.ParseDuration(text); err == nil {
		return client.AtTime(now.Add(-ago.Abs())), nil
	}
	return client.Start(), fmt.Errorf("%.80q is not a place in a topic; give start, end, a time such as 2026-01-31T09:00:00Z, or a duration ago such as 15m or 48h", text)
}
