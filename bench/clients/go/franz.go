package main

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

type franz struct{ *kgo.Client }

var franzCodecs = map[string]kgo.CompressionCodec{
	"none": kgo.NoCompression(), "lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
}

// Reusing records spares the garbage collector.
var franzRecords = sync.Pool{New: func() any { return new(kgo.Record) }}

func newFranz(j job, options ...kgo.Opt) franz {
	return franz{must(kgo.NewClient(append(options, kgo.SeedBrokers(strings.Split(j.Bootstrap, ",")...))...))}
}

func newFranzProducer(j job) producer {
	linger := 5 * time.Millisecond
	if j.Work == "end_to_end" {
		linger = 0
	}
	return newFranz(j,
		kgo.DefaultProduceTopic(j.Topic),
		kgo.ProducerBatchCompression(franzCodecs[j.Codec]),
		kgo.ProducerLinger(linger),
		kgo.MaxBufferedRecords((32<<20)/j.ValueSize),
	)
}

func newFranzConsumer(j job) consumer {
	options := []kgo.Opt{kgo.ConsumeTopics(j.Topic), kgo.FetchIsolationLevel(kgo.ReadCommitted())}
	if j.Work == "group" {
		options = append(options, kgo.ConsumerGroup(j.Group))
	}
	return newFranz(j, options...)
}

func (f franz) send(key, value []byte) {
	record := franzRecords.Get().(*kgo.Record)
	*record = kgo.Record{Key: key, Value: value}
	f.Produce(context.Background(), record, func(record *kgo.Record, err error) {
		check(err)
		franzRecords.Put(record)
	})
}

func (f franz) flush() {
	check(f.Flush(context.Background()))
}

func (f franz) poll(each func(value []byte)) {
	fetches := f.PollFetches(context.Background())
	check(fetches.Err())
	fetches.EachRecord(func(record *kgo.Record) { each(record.Value) })
}

func (f franz) commit() {
	check(f.CommitUncommittedOffsets(context.Background()))
}
