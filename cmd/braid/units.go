package main

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

const day = 24 * time.Hour

// age is a duration flag that also takes whole days.
type age time.Duration

func (a *age) Type() string { return "duration" }

func (a *age) String() string {
	switch d := time.Duration(*a); {
	case d == 0:
		return "0"
	case d%day == 0:
		return strconv.Itoa(int(d/day)) + "d"
	default:
		return d.String()
	}
}

func (a *age) Set(text string) error {
	d, err := time.ParseDuration(text)
	if count, ok := strings.CutSuffix(text, "d"); ok {
		var days uint64
		days, err = strconv.ParseUint(count, 10, 16)
		d = time.Duration(days) * day
	}
	if err != nil || d < 0 {
		return errors.New("want a duration such as 90m, 36h or 7d")
	}
	*a = age(d)
	return nil
}

// byteSize is a flag that takes a size with or without a unit.
type byteSize uint64

func (b *byteSize) Type() string { return "size" }

func (b *byteSize) String() string {
	if *b == 0 {
		return "0"
	}
	return humanize.Bytes(uint64(*b))
}

func (b *byteSize) Set(text string) error {
	size, err := humanize.ParseBytes(text)
	if err != nil {
		return errors.New("want a size such as 1048576, 500MB or 2TiB")
	}
	*b = byteSize(size)
	return nil
}
