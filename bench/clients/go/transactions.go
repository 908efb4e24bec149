package main

import (
	"context"
	"log"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// transactionTime is how long a transaction takes input before it commits.
const transactionTime = 100 * time.Millisecond

func transactions(j job) (r report) {
	tellRunner("ready")
	session := must(kgo.NewGroupTransactSession(
		kgo.SeedBrokers(strings.Split(j.Bootstrap, ",")...),
		kgo.TransactionalID(j.Group),
		kgo.DefaultProduceTopic(j.Output),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.ProducerLinger(5*time.Millisecond),
		kgo.MaxBufferedRecords((32<<20)/j.ValueSize),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ConsumerGroup(j.Group),
		kgo.ConsumeTopics(j.Topic),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.WithPools(new(franzPools)),
	))
	client := franz{session.Client()}
	forward := func(partition int32, key, value []byte) {
		r.Records++
		r.Bytes += len(value)
		client.send(partition, key, value)
	}
	for r.Records < j.Records {
		check(session.Begin())
		for since := time.Now(); r.Records < j.Records && time.Since(since) < transactionTime; {
			client.poll(forward)
		}
		if !must(session.End(context.Background(), kgo.TryCommit)) {
			log.Fatal("a transaction was aborted")
		}
	}
	return r
}
