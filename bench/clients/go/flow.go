package main

import (
	"container/heap"
	"context"
	"errors"
	"log"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// How long endless work has for connecting and filling its buffers before it is measured.
	settleTime = 4 * time.Second
	// Tidegate's default budget, so that both have the same room.
	readerBudget = 64 << 20
	// Tidegate's default high watermark, so that both may ask for as much in a round trip.
	longLinkFetchBytes = 8 << 20
	// A little over one compressed batch, since all that is fetched is unpacked at once.
	slowTaskFetchBytes = 256 << 10
)

// franzWorks are the scenarios and transactions, which need more of a client than the cells' interfaces offer.
var franzWorks = map[string]func(job) report{
	"many_senders": manySenders, "offer": offer,
	"one_live": oneLive, "slow_tasks": slowTasks, "merge_by_time": mergeByTime,
	"share": share, "share_jobs": shareJobs, "transactions": transactions,
}

// progress is the records that each of several endless tasks has handled.
type progress []atomic.Int64

// measure lets the tasks settle, and reports what they handle in the job's seconds.
func (p progress) measure(j job) (r report) {
	time.Sleep(settleTime)
	tellRunner("ready")
	before := p.counts()
	time.Sleep(j.duration())
	handled := p.counts()
	if j.Records > 0 && slices.Max(handled) >= j.Records {
		log.Fatal("a task ran out of records")
	}
	for task := range handled {
		handled[task] -= before[task]
		r.Records += handled[task]
	}
	r.LeastServed = slices.Min(handled)
	return r
}

func (p progress) counts() (counts []int) {
	for task := range p {
		counts = append(counts, int(p[task].Load()))
	}
	return counts
}

func manySenders(j job) report {
	records, p := corpus(j), newFranzProducer(j)
	sent := make(progress, j.Partitions)
	for task := range sent {
		go func() {
			for i := len(records) * task / len(sent); ; i++ {
				record := records[i%len(records)]
				p.send(int32(task), record[:keySize], record[keySize:])
				sent[task].Add(1)
			}
		}()
	}
	return sent.measure(j)
}

// offer holds each partition to the job's limit itself, since franz-go has no setting for that.
func offer(j job) report {
	records, f := corpus(j), newFranzProducer(j).(franz)
	for i, record := range records[:j.WarmUp] {
		f.send(int32(i%j.Partitions), record[:keySize], record[keySize:])
	}
	f.flush()
	outstanding := make([]atomic.Int64, j.Partitions)
	hasRoom := func(to int32) bool { return j.PartitionLimit == 0 || outstanding[to].Load() < j.PartitionLimit }
	take := func(index int, to int32) *kgo.Record {
		outstanding[to].Add(1)
		record := records[index%len(records)]
		return &kgo.Record{Partition: to, Key: record[:keySize], Value: record[keySize:]}
	}
	var acknowledged, shed atomic.Int64
	settle := func(record *kgo.Record, err error) {
		outstanding[record.Partition].Add(-1)
		if errors.Is(err, kgo.ErrMaxBuffered) {
			shed.Add(1)
			return
		}
		check(err)
		acknowledged.Add(1)
	}
	tellRunner("ready")
	started := time.Now()
	var healthy []int32
	for to := range int32(j.Partitions) {
		if !slices.Contains(j.Stalled, to) {
			healthy = append(healthy, to)
			continue
		}
		go func() {
			for i := 0; hasRoom(to); i++ {
				f.Produce(context.Background(), take(i, to), settle)
			}
		}()
	}
	for i := 0; time.Since(started) < j.duration(); i++ {
		awaitTurn(started, i, j.Rate)
		if to := healthy[i%len(healthy)]; hasRoom(to) {
			f.TryProduce(context.Background(), take(i, to), settle)
		} else {
			shed.Add(1)
		}
	}
	return report{Records: int(acknowledged.Load()), Shed: int(shed.Load())}
}

// reader pauses and resumes the partitions of one topic.
type reader struct {
	franz
	topic string
}

func newReader(j job, options ...kgo.Opt) reader {
	starts := map[int32]kgo.Offset{}
	for partition := range int32(j.Partitions) {
		starts[partition] = kgo.NewOffset().AtStart()
	}
	return reader{newFranz(j, append(options,
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{j.Topic: starts}),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		// A partition that is resumed waits for the long poll of those that are at their ends.
		kgo.FetchMaxWait(10*time.Millisecond),
	)...), j.Topic}
}

func (r reader) pollPartitions(each func(partition int32, records []*kgo.Record)) {
	fetches := r.PollFetches(context.Background())
	check(fetches.Err())
	fetches.EachPartition(func(fetched kgo.FetchTopicPartition) {
		if len(fetched.Records) > 0 {
			each(fetched.Partition, fetched.Records)
		}
	})
}

// Each call copies the set of paused partitions, so callers gather theirs.
func (r reader) pause(partitions []int32) {
	if len(partitions) > 0 {
		r.PauseFetchPartitions(map[string][]int32{r.topic: partitions})
	}
}

func (r reader) resume(partition int32) {
	r.ResumeFetchPartitions(map[string][]int32{r.topic: {partition}})
}

func oneLive(j job) report {
	r, read := newReader(j, kgo.FetchMaxPartitionBytes(longLinkFetchBytes)), make(progress, 1)
	go func() {
		// Copies, since a record would keep the whole reply that it came in.
		held := make([][]byte, j.Partitions)
		for {
			var stalled []int32
			r.pollPartitions(func(partition int32, records []*kgo.Record) {
				if partition == 0 {
					read[0].Add(int64(len(records)))
				} else {
					held[partition] = slices.Clone(records[0].Value)
					stalled = append(stalled, partition)
				}
			})
			r.pause(stalled)
		}
	}()
	return read.measure(j)
}

// slowTasks pauses a partition for as long as its goroutine has records.
func slowTasks(j job) report {
	r := newReader(j, kgo.FetchMaxPartitionBytes(slowTaskFetchBytes), kgo.FetchMaxBytes(readerBudget/8))
	handled := make(progress, j.Partitions)
	inputs := make([]chan []*kgo.Record, j.Partitions)
	for task := range inputs {
		inputs[task] = make(chan []*kgo.Record, 1)
		go func() {
			for records := range inputs[task] {
				for i := range records {
					time.Sleep(time.Second / time.Duration(j.Rate))
					records[i] = nil
					handled[task].Add(1)
				}
				r.resume(int32(task))
			}
		}()
	}
	go func() {
		for {
			r.pollPartitions(func(partition int32, records []*kgo.Record) {
				r.pause([]int32{partition})
				inputs[partition] <- records
			})
		}
	}()
	return handled.measure(j)
}

// heads orders the next record of each partition by time.
type heads []*kgo.Record

func (h heads) Len() int           { return len(h) }
func (h heads) Less(a, b int) bool { return h[a].Timestamp.Before(h[b].Timestamp) }
func (h heads) Swap(a, b int)      { h[a], h[b] = h[b], h[a] }
func (h *heads) Push(record any)   { *h = append(*h, record.(*kgo.Record)) }

func (h *heads) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}

// mergeByTime pauses a partition while it holds over its share of the budget. The partitions hold equal shares
// of the records.
func mergeByTime(j job) (total report) {
	tellRunner("ready")
	r := newReader(j)
	limit := max(1, readerBudget/j.Partitions/j.ValueSize)
	queues := make([][]*kgo.Record, j.Partitions)
	next := func(partition int32) *kgo.Record {
		for len(queues[partition]) == 0 {
			var full []int32
			r.pollPartitions(func(partition int32, records []*kgo.Record) {
				queues[partition] = append(queues[partition], records...)
				if len(queues[partition]) > limit {
					full = append(full, partition)
				}
			})
			r.pause(full)
		}
		record := queues[partition][0]
		queues[partition][0] = nil
		queues[partition] = queues[partition][1:]
		if len(queues[partition]) == limit {
			r.resume(partition)
		}
		return record
	}
	var order heads
	for partition := range int32(j.Partitions) {
		heap.Push(&order, next(partition))
	}
	var latest time.Time
	for len(order) > 0 {
		record := heap.Pop(&order).(*kgo.Record)
		if record.Timestamp.Before(latest) {
			log.Fatalf("record %d is out of order", total.Records)
		}
		latest = record.Timestamp
		total.Records++
		total.Bytes += len(record.Value)
		if int(record.Offset)+1 < j.Records/j.Partitions {
			heap.Push(&order, next(record.Partition))
		}
	}
	return total
}
