// Command kfake serves franz-go's fake cluster on loopback, prints its bootstrap address, and ends
// when its standard input closes.
package main

import (
	"fmt"
	"io"
	"log"
	"os"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
)

const brokers = 3

func main() {
	if err := serve(); err != nil {
		log.Fatal(err)
	}
}

// serve uses the settings that harness/src/kafka/properties.rs gives Apache Kafka.
func serve() error {
	cluster, err := kfake.NewCluster(
		kfake.NumBrokers(brokers),
		kfake.AllowAutoTopicCreation(),
		kfake.DefaultNumPartitions(1),
		kfake.GroupMinSessionTimeout(500*time.Millisecond),
		kfake.BrokerConfigs(map[string]string{
			"group.consumer.heartbeat.interval.ms": "500",
			"group.consumer.session.timeout.ms":    "10000",
		}),
	)
	if err != nil {
		return err
	}
	defer cluster.Close()

	// The tests number brokers from 1, and kfake from 0.
	if _, _, err := cluster.AddNode(brokers, 0); err != nil {
		return err
	}
	if err := cluster.RemoveNode(0); err != nil {
		return err
	}
	fmt.Println(strings.Join(cluster.ListenAddrs(), ","))
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}
