package main

import (
	"strings"
	"sync"
	"time"

	"github.com/IBM/sarama"
)

type saramaProducer struct {
	inner   sarama.AsyncProducer
	topic   string
	pending sync.WaitGroup
}

// saramaConsumer carries values from the goroutine that drains each partition, several at a time.
type saramaConsumer chan [][]byte

func saramaConfig() *sarama.Config {
	config := sarama.NewConfig()
	config.Version = sarama.MaxVersion
	config.ChannelBufferSize = 4096
	return config
}

func newSaramaProducer(j job) producer {
	config := saramaConfig()
	config.Producer.Idempotent = true
	config.Producer.RequiredAcks = sarama.WaitForAll
	config.Net.MaxOpenRequests = 1 // Its idempotent producer allows no more.
	config.Producer.Partitioner = sarama.NewMurmur2Partitioner
	config.Producer.Return.Successes = true
	config.Producer.MaxMessageBytes = 1_000_000
	check(config.Producer.Compression.UnmarshalText([]byte(j.Codec)))
	if j.Work != "end_to_end" {
		config.Producer.Flush.Frequency = 5 * time.Millisecond
	}
	p := &saramaProducer{inner: must(sarama.NewAsyncProducer(strings.Split(j.Bootstrap, ","), config)), topic: j.Topic}
	go func() {
		for range p.inner.Successes() {
			p.pending.Done()
		}
	}()
	go func() { check(<-p.inner.Errors()) }()
	return p
}

func (p *saramaProducer) send(key, value []byte) {
	p.pending.Add(1)
	p.inner.Input() <- &sarama.ProducerMessage{
		Topic: p.topic, Key: sarama.ByteEncoder(key), Value: sarama.ByteEncoder(value),
	}
}

func (p *saramaProducer) flush() {
	p.pending.Wait()
}

func newSaramaConsumer(j job) consumer {
	config := saramaConfig()
	config.Consumer.IsolationLevel = sarama.ReadCommitted
	inner := must(sarama.NewConsumer(strings.Split(j.Bootstrap, ","), config))
	values := make(saramaConsumer, j.Partitions)
	for partition := range int32(j.Partitions) {
		go values.drain(must(inner.ConsumePartition(j.Topic, partition, sarama.OffsetOldest)).Messages())
	}
	return values
}

func (c saramaConsumer) drain(messages <-chan *sarama.ConsumerMessage) {
	for first := range messages {
		values := append(make([][]byte, 0, 1+len(messages)), first.Value)
		for len(values) < cap(values) {
			values = append(values, (<-messages).Value)
		}
		c <- values
	}
}

func (c saramaConsumer) poll(each func(value []byte)) {
	for _, value := range <-c {
		each(value)
	}
}

// commit has nothing to do: the runner gives this client no group work.
func (saramaConsumer) commit() {}
