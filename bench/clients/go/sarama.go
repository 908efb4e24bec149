package main

import (
	"context"
	"log"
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

// saramaConsumer carries messages from the goroutine that drains each partition, several at a time.
type saramaConsumer struct {
	topic  string
	chunks chan []*sarama.ConsumerMessage
	// next is each partition's offset after the messages that poll has passed on.
	next     map[int32]int64
	sessions chan sarama.ConsumerGroupSession
	session  sarama.ConsumerGroupSession
	// marks says that a message is done once poll has passed it on.
	marks bool
}

func saramaConfig(j job) *sarama.Config {
	config := sarama.NewConfig()
	config.Version = sarama.MaxVersion
	config.ChannelBufferSize = 4096
	config.Net.TLS.Config = j.tls()
	config.Net.TLS.Enable = j.Trust != ""
	return config
}

func newSaramaProducer(j job) producer {
	config := saramaConfig(j)
	config.Producer.Idempotent = true
	config.Producer.RequiredAcks = sarama.WaitForAll
	config.Net.MaxOpenRequests = 1 // Its idempotent producer allows no more.
	config.Producer.Partitioner = sarama.NewMurmur2Partitioner
	if j.Work == "pipeline" {
		config.Producer.Partitioner = sarama.NewManualPartitioner
	}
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

func (p *saramaProducer) send(partition int32, key, value []byte) {
	p.pending.Add(1)
	p.inner.Input() <- &sarama.ProducerMessage{
		Topic: p.topic, Partition: partition, Key: sarama.ByteEncoder(key), Value: sarama.ByteEncoder(value),
	}
}

func (p *saramaProducer) flush() {
	p.pending.Wait()
}

func newSaramaConsumer(j job) consumer {
	config, brokers := saramaConfig(j), strings.Split(j.Bootstrap, ",")
	config.Consumer.IsolationLevel = sarama.ReadCommitted
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	c := &saramaConsumer{
		topic:    j.Topic,
		chunks:   make(chan []*sarama.ConsumerMessage, j.Partitions),
		next:     map[int32]int64{},
		sessions: make(chan sarama.ConsumerGroupSession, 1),
		marks:    j.Work == "group",
	}
	if j.inGroup() {
		group := must(sarama.NewConsumerGroup(brokers, j.Group, config))
		go func() {
			log.Fatal("the group's session ended: ", group.Consume(context.Background(), []string{j.Topic}, c))
		}()
		c.session = <-c.sessions
		return c
	}
	inner := must(sarama.NewConsumer(brokers, config))
	// Opened one after another, each partition would wait for the fetch of those before it.
	for partition := range int32(j.Partitions) {
		go func() { c.drain(must(inner.ConsumePartition(j.Topic, partition, sarama.OffsetOldest)).Messages()) }()
	}
	return c
}

func (c *saramaConsumer) Setup(session sarama.ConsumerGroupSession) error {
	c.sessions <- session
	return nil
}

func (c *saramaConsumer) ConsumeClaim(_ sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	c.drain(claim.Messages())
	return nil
}

func (c *saramaConsumer) Cleanup(sarama.ConsumerGroupSession) error {
	return nil
}

func (c *saramaConsumer) drain(messages <-chan *sarama.ConsumerMessage) {
	for first := range messages {
		chunk := append(make([]*sarama.ConsumerMessage, 0, 1+len(messages)), first)
		for len(chunk) < cap(chunk) {
			chunk = append(chunk, <-messages)
		}
		c.chunks <- chunk
	}
}

func (c *saramaConsumer) poll(each func(partition int32, key, value []byte)) {
	chunk := <-c.chunks
	for _, message := range chunk {
		each(message.Partition, message.Key, message.Value)
	}
	last := chunk[len(chunk)-1]
	c.next[last.Partition] = last.Offset + 1
	if c.marks {
		c.session.MarkMessage(last, "")
	}
}

func (c *saramaConsumer) commit() {
	for partition, next := range c.next {
		c.session.MarkOffset(c.topic, partition, next, "")
	}
	c.session.Commit()
}
