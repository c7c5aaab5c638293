package lines_test

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/braid/braid/internal/lines"
	"github.com/braid/braid/pkg/braidtest"
	"github.com/braid/braid/pkg/client"
	"github.com/braid/braid/pkg/record"
)

func TestMain(m *testing.M) {
	// -rapid.seed on the command line overrides this.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

func TestFilesGoThroughATopic(t *testing.T) {
	c, err := client.New(client.Config{Addrs: braidtest.Start(t, braidtest.Nodes(1)).Addrs()})
	require.NoError(t, err)
	defer c.Close()
	var (
		raw, keyed = lines.Raw{}, lines.Raw{Separator: []byte("::")}
		longest    = strings.Repeat("x", record.MaxRecordBytes)
		topics     int
	)
	for name, test := range map[string]struct {
		format  lines.Format
		in, out string
		readErr error
		err     string
	}{
		"nothing":           {format: raw},
		"every byte":        {format: raw, in: "\ufeffa\r\n\n\r\n\xff\x00 \n", out: "\ufeffa\r\n\n\r\n\xff\x00 \n"},
		"no final newline":  {format: raw, in: "a\nb", out: "a\nb\n"},
		"the longest line":  {format: raw, in: "a\n" + longest + "\nb\n", out: "a\n" + longest + "\nb\n"},
		"one byte more":     {format: raw, in: "a\n" + longest + "x\nb\n", out: "a\n", err: "line 2: .*8 MiB.*; 1 record was stored"},
		"an endless line":   {format: raw, in: longest + longest, err: "line 1: .*too long.*; 0 records were stored"},
		"a failing read":    {format: raw, in: "a\nb\ntor", readErr: errors.New("bad disk"), out: "a\nb\n", err: "line 3: bad disk; 2 records were stored"},
		"keys":              {format: keyed, in: "k::v::w\n::no key\nk::\n", out: "k::v::w\n::no key\nk::\n"},
		"a line has no key": {format: keyed, in: "k::v\nk:v\nk::w\n", out: "k::v\n", err: `line 2: .*separator "::".*; 1 record was stored`},
		"JSON as people save it": {
			format: lines.JSON{}, out: "k::v\n::\xff\n",
			in: "\ufeff{\"valueText\": \"v\", \"key\": \"aw==\"}\r\n \r\n{\"value\": \"/w==\", \"keyText\": null}",
		},
		"JSON with a misspelt field":  {format: lines.JSON{}, in: "{}\n\n{\"valueTxt\": \"v\"}\n", out: "::\n", err: `^line 3: unknown field "valueTxt".*; 1 record was stored`},
		"JSON with a space in a time": {format: lines.JSON{}, in: `{"timestamp": "2024-01-02 03:04:05Z"}`, err: `^line 1: .*"2024-01-02 03:04:05Z".*RFC 3339, with a T`},
		"JSON with text for bytes":    {format: lines.JSON{}, in: `{"value": "paid in full"}`, err: "^line 1: .*base64.*valueText"},
		"JSON in an array":            {format: lines.JSON{}, in: "[{}, {}]", err: "^line 1: .*not an array"},
		"JSON over several lines":     {format: lines.JSON{}, in: "{\n}\n", err: "^line 1: .*ends inside a record"},
		"JSON with CR alone":          {format: lines.JSON{}, in: "{}\r{}\r", err: "^line 1: .*ends with a line feed"},
		"JSON that is not UTF-8":      {format: lines.JSON{}, in: "{\"valueText\": \"caf\xe9\"}\n", err: "^line 1: invalid UTF-8"},
	} {
		t.Run(name, func(t *testing.T) {
			topics++
			ctx, topic := t.Context(), fmt.Sprint("file.", topics)
			_, err := c.CreateTopic(ctx, topic, nil)
			require.NoError(t, err)
			in := io.Reader(strings.NewReader(test.in))
			if test.readErr != nil {
				in = io.MultiReader(in, iotest.ErrReader(test.readErr))
			}
			stored, err := lines.Produce(ctx, c.Producer(topic, client.ProducerConfig{}), in, test.format)
			if test.err == "" {
				require.NoError(t, err)
			} else {
				require.Regexp(t, test.err, err)
			}
			require.EqualValues(t, strings.Count(test.out, "\n"), stored)

			consumer, err := c.Consumer(ctx, topic, client.ConsumerConfig{})
			require.NoError(t, err)
			defer consumer.Close()
			shown := keyed
			if _, isRaw := test.format.(lines.Raw); isRaw {
				shown = test.format.(lines.Raw)
			}
			var out bytes.Buffer
			require.NoError(t, lines.Consume(ctx, consumer, &out, shown, 1))
			require.Equal(t, min(stored, 1), uint64(bytes.Count(out.Bytes(), []byte("\n"))))
			require.NoError(t, lines.Consume(ctx, consumer, &out, shown, 0))
			require.True(t, test.out == out.String(), "got %.100q", out.String())
		})
	}

	t.Run("cancelling does not wait for input", func(t *testing.T) {
		idle, writer := io.Pipe()
		defer writer.Close()
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		_, err := lines.Produce(ctx, c.Producer("idle", client.ProducerConfig{}), idle, raw)
		require.ErrorIs(t, err, context.Canceled)
	})
}

func TestJSONKeepsAllOfARecord(t *testing.T) {
	data := rapid.Map(rapid.OneOf(rapid.SliceOf(rapid.Byte()), rapid.Map(rapid.String(), func(s string) []byte { return []byte(s) })),
		func(b []byte) []byte { return append([]byte(nil), b...) })
	header := rapid.Custom(func(t *rapid.T) client.Header {
		return client.Header{Name: rapid.String().Draw(t, "name"), Value: data.Draw(t, "value")}
	})
	rapid.Check(t, func(t *rapid.T) {
		want := client.Record{
			Key: data.Draw(t, "key"), Value: data.Draw(t, "value"),
			Headers:   append([]client.Header(nil), rapid.SliceOfN(header, 0, 3).Draw(t, "headers")...),
			Timestamp: time.Unix(0, rapid.Int64().Draw(t, "timestamp")).UTC(),
		}
		line := lines.JSON{}.Append(nil, &client.Delivery{Record: want, Range: 1, Offset: 2, AppendTime: time.Unix(3, 0)})
		require.Equal(t, len(line)-1, bytes.IndexByte(line, '\n'))
		got, ok, err := lines.JSON{}.Parse(line[:len(line)-1])
		require.NoError(t, err)
		require.True(t, ok)
		require.Equal(t, want, got)
	})
}
