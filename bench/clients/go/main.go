// Command peers runs franz-go or sarama as a peer in the benchmark: peers CLIENT JOB.
package main

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"slices"
	"sync"
	"time"
)

const keySize = 10

// job is the part of the runner's job that these clients need.
type job struct {
	Work, Bootstrap, Trust, Topic, Output, Group, Corpus, Codec string
	Partitions, Records, Senders, Rate, Seconds                 int
	WarmUp                                                      int `json:"warm_up"`
	ValueSize                                                   int `json:"value_size"`
	Stalled                                                     []int32
	PartitionLimit                                              int64 `json:"partition_limit"`
	ShareLimit                                                  int32 `json:"share_limit"`
}

type report struct {
	Records           int     `json:"records"`
	Bytes             int     `json:"bytes"`
	Shed              int     `json:"shed"`
	LeastServed       int     `json:"least_served"`
	EarlierDeliveries int     `json:"earlier_deliveries"`
	P50               float64 `json:"p50_us"`
	P99               float64 `json:"p99_us"`
}

// producer is idempotent and safe to share. Its send waits for room, not for the broker. Only the pipeline
// and the scenarios name partitions; other work leaves the choice to the key.
type producer interface {
	send(partition int32, key, value []byte)
	flush()
}

// consumer reads the job's topic from its beginning, in a group if that is the work.
type consumer interface {
	poll(each func(partition int32, key, value []byte))
	commit()
}

type client struct {
	producer func(job) producer
	consumer func(job) consumer
}

var clients = map[string]client{
	"franz-go": {newFranzProducer, newFranzConsumer},
	"sarama":   {newSaramaProducer, newSaramaConsumer},
}

var works = map[string]func(client, job) report{
	"produce": produce, "paced": produce, "consume": consume, "group": consume,
	"pipeline": pipeline, "end_to_end": endToEnd,
}

var runner = bufio.NewScanner(os.Stdin)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: peers franz-go|sarama JOB")
	}
	var j job
	check(json.Unmarshal([]byte(os.Args[2]), &j))
	var r report
	if c, known := clients[os.Args[1]]; known && works[j.Work] != nil {
		r = works[j.Work](c, j)
	} else if os.Args[1] == "franz-go" && franzWorks[j.Work] != nil {
		r = franzWorks[j.Work](j)
	} else {
		log.Fatalf("%s is not written for %s", j.Work, os.Args[1])
	}
	tellRunner(string(must(json.Marshal(r))))
}

func (j job) duration() time.Duration {
	return time.Duration(j.Seconds) * time.Second
}

func (j job) inGroup() bool {
	return j.Work == "group" || j.Work == "pipeline"
}

// tls is nil for a plain connection.
func (j job) tls() *tls.Config {
	if j.Trust == "" {
		return nil
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(must(os.ReadFile(j.Trust)))
	return &tls.Config{RootCAs: roots}
}

func tellRunner(line string) {
	fmt.Println(line)
	runner.Scan()
}

func produce(c client, j job) report {
	records, p := corpus(j), c.producer(j)
	send := func(first, count, rate int) {
		started := time.Now()
		for i := range count {
			awaitTurn(started, i, rate)
			record := records[(first+i)%len(records)]
			p.send(0, record[:keySize], record[keySize:])
		}
	}
	send(0, j.WarmUp, 0)
	p.flush()
	tellRunner("ready")
	var senders sync.WaitGroup
	for i := range j.Senders {
		senders.Go(func() { send(len(records)*i/j.Senders, j.Records/j.Senders, j.Rate) })
	}
	senders.Wait()
	p.flush()
	return report{Records: j.Records}
}

func consume(c client, j job) (r report) {
	tellRunner("ready")
	reader := c.consumer(j)
	count := func(_ int32, _, value []byte) {
		r.Records++
		r.Bytes += len(value)
	}
	for r.Records < j.Records {
		reader.poll(count)
	}
	if j.Work == "group" {
		reader.commit()
	}
	return r
}

// pipeline waits for its output and commits its input once a second.
func pipeline(c client, j job) (r report) {
	tellRunner("ready")
	output := j
	output.Topic = j.Output
	p, reader := c.producer(output), c.consumer(j)
	forward := func(partition int32, key, value []byte) {
		r.Records++
		r.Bytes += len(value)
		p.send(partition, key, value)
	}
	for r.Records < j.Records {
		for since := time.Now(); r.Records < j.Records && time.Since(since) < time.Second; {
			reader.poll(forward)
		}
		p.flush()
		reader.commit()
	}
	return r
}

func endToEnd(c client, j job) report {
	records, p := corpus(j), c.producer(j)
	for _, record := range records[:j.WarmUp] {
		p.send(0, record[:keySize], record[keySize:])
	}
	p.flush()
	reader := c.consumer(j)
	for early := 0; early < j.WarmUp; {
		reader.poll(func(int32, []byte, []byte) { early++ })
	}
	tellRunner("ready")
	started := time.Now()
	go func() {
		for i := range j.Records {
			awaitTurn(started, i, j.Rate)
			record := records[i%len(records)]
			value := slices.Clone(record[keySize:])
			binary.BigEndian.PutUint64(value, uint64(time.Since(started)))
			p.send(0, record[:keySize], value)
		}
	}()
	var delays []time.Duration
	for len(delays) < j.Records {
		reader.poll(func(_ int32, _, value []byte) {
			delays = append(delays, time.Since(started)-time.Duration(binary.BigEndian.Uint64(value)))
		})
	}
	settled := delays[len(delays)/4:]
	slices.Sort(settled)
	micros := func(percent int) float64 { return settled[len(settled)*percent/100].Seconds() * 1e6 }
	return report{Records: len(delays), P50: micros(50), P99: micros(99)}
}

// awaitTurn sleeps until a record falls due. A rate of zero has no limit.
func awaitTurn(started time.Time, index, rate int) {
	for rate > 0 && time.Since(started) < time.Duration(index)*time.Second/time.Duration(rate) {
		time.Sleep(time.Millisecond)
	}
}

func corpus(j job) [][]byte {
	return slices.Collect(slices.Chunk(must(os.ReadFile(j.Corpus)), keySize+j.ValueSize))
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
