package main

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

type franz struct{ *kgo.Client }

// franzPools lets a consumer reuse its records and the buffers that it decompresses into.
type franzPools struct{ records, buffers sync.Pool }

var franzCodecs = map[string]kgo.CompressionCodec{
	"none": kgo.NoCompression(), "lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
}

// Reusing records spares the garbage collector.
var franzRecords = sync.Pool{New: func() any { return new(kgo.Record) }}

func newFranz(j job, options ...kgo.Opt) franz {
	options = append(options, kgo.SeedBrokers(strings.Split(j.Bootstrap, ",")...))
	if config := j.tls(); config != nil {
		options = append(options, kgo.DialTLSConfig(config))
	}
	return franz{must(kgo.NewClient(options...))}
}

func newFranzProducer(j job) producer {
	options := []kgo.Opt{
		kgo.DefaultProduceTopic(j.Topic),
		kgo.ProducerBatchCompression(franzCodecs[j.Codec]),
		kgo.ProducerLinger(5 * time.Millisecond),
		kgo.MaxBufferedRecords((32 << 20) / j.ValueSize),
	}
	switch j.Work {
	case "end_to_end":
		options = append(options, kgo.ProducerLinger(0))
	case "pipeline", "many_senders", "offer":
		options = append(options, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	}
	return newFranz(j, options...)
}

func newFranzConsumer(j job) consumer {
	options := []kgo.Opt{kgo.ConsumeTopics(j.Topic), kgo.FetchIsolationLevel(kgo.ReadCommitted())}
	if j.Work != "end_to_end" {
		options = append(options, kgo.WithPools(new(franzPools)))
	}
	if j.inGroup() {
		options = append(options, kgo.ConsumerGroup(j.Group))
	}
	if j.Work == "pipeline" {
		options = append(options, kgo.DisableAutoCommit())
	}
	return newFranz(j, options...)
}

func (f franz) send(partition int32, key, value []byte) {
	record := franzRecords.Get().(*kgo.Record)
	*record = kgo.Record{Partition: partition, Key: key, Value: value}
	f.Produce(context.Background(), record, func(record *kgo.Record, err error) {
		check(err)
		franzRecords.Put(record)
	})
}

func (f franz) flush() {
	check(f.Flush(context.Background()))
}

// The bytes outlive the call only if they were not compressed, as in the pipeline.
func (f franz) poll(each func(partition int32, key, value []byte)) {
	fetches := f.PollFetches(context.Background())
	check(fetches.Err())
	fetches.EachRecord(func(record *kgo.Record) {
		each(record.Partition, record.Key, record.Value)
		record.Recycle()
	})
}

func (f franz) commit() {
	check(f.CommitUncommittedOffsets(context.Background()))
}

func (p *franzPools) GetRecords(count int) []kgo.Record {
	if records, found := p.records.Get().(*[]kgo.Record); found && cap(*records) >= count {
		return *records
	}
	return make([]kgo.Record, count)
}

func (p *franzPools) PutRecords(records []kgo.Record) {
	p.records.Put(&records)
}

func (p *franzPools) GetDecompressBytes(compressed []byte, _ kgo.CompressionCodecType) []byte {
	if buffer, found := p.buffers.Get().(*[]byte); found {
		return *buffer
	}
	return make([]byte, 0, 4*len(compressed))
}

func (p *franzPools) PutDecompressBytes(buffer []byte) {
	p.buffers.Put(&buffer)
}
