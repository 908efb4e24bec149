package main

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	jobsOfAMember = 40
	jobTime       = 50 * time.Millisecond
)

func newShareMember(j job) franz {
	return newFranz(j, kgo.ConsumeTopics(j.Topic), kgo.ShareGroup(j.Group),
		kgo.ShareMaxRecords(j.ShareLimit), kgo.ShareMaxRecordsStrict())
}

func (r *report) countDelivery(record *kgo.Record) {
	r.Records++
	r.Bytes += len(record.Value)
	r.EarlierDeliveries += int(record.DeliveryCount()) - 1
}

// share leaves the accepting to the next poll.
func share(j job) (r report) {
	tellRunner("ready")
	member := newShareMember(j)
	for r.Records < j.Records {
		fetches := member.PollFetches(context.Background())
		check(fetches.Err())
		fetches.EachRecord(r.countDelivery)
	}
	member.MarkAcks(kgo.AckAccept)
	check(member.FlushAcks(context.Background()))
	return r
}

// shareJobs releases what a member has not got round to.
func shareJobs(j job) (r report) {
	tellRunner("ready")
	for range j.Senders {
		member, last := newShareMember(j), r.Records+jobsOfAMember
		for r.Records < last {
			fetches := member.PollFetches(context.Background())
			check(fetches.Err())
			fetches.EachRecord(func(record *kgo.Record) {
				if r.Records == last {
					record.Ack(kgo.AckRelease)
					return
				}
				time.Sleep(jobTime)
				r.countDelivery(record)
				record.Ack(kgo.AckAccept)
			})
		}
		check(member.FlushAcks(context.Background()))
		member.Close()
	}
	return r
}
