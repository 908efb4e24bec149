//! A `tracing` layer that ships a program's events to a topic. The program has no async runtime, and logs its input.
//!
//! An event that is logged in a handler of `Consumer::for_each_keyed` counts as that handler's output, so its record is
//! committed only once the event is stored.
//!
//! ```sh
//! echo hello | cargo run --example log_shipper -- localhost:9092 logs
//! ```

use std::fmt::Debug;
use std::io;

use serde_json::json;
use tidegate::{Client, Producer, Record};
use tracing::field::Field;
use tracing::{Event, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

struct Shipper {
    producer: Producer,
    topic: String,
}

impl<S: Subscriber> Layer<S> for Shipper {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        // Shipping the client's own events would cause more of them, and could have its thread wait for itself.
        let (level, target) = (event.metadata().level(), event.metadata().target());
        if target.starts_with("tidegate::") {
            return;
        }
        let mut line = json!({ "level": level.as_str(), "target": target });
        event.record(&mut |field: &Field, value: &dyn Debug| {
            line[field.name()] = format!("{value:?}").into();
        });
        // A full buffer slows a thread that may block. In async code it loses the event.
        let record = Record::to(&self.topic).value(line.to_string());
        let sent = self.producer.try_send(&record).or_else(|_| self.producer.blocking_send(record));
        if let Err(error) = sent {
            eprintln!("cannot ship an event: {error}");
        }
    }
}

fn main() -> anyhow::Result<()> {
    let argument = |at, default: &str| std::env::args().nth(at).unwrap_or(default.to_owned());
    let client = Client::blocking_connect(argument(1, "localhost:9092"))?;
    let producer = client.producer().blocking_build()?;
    tracing_subscriber::registry().with(Shipper { producer, topic: argument(2, "logs") }).init();

    for line in io::stdin().lines() {
        tracing::info!("{}", line?);
    }
    // It fails if any event could not be stored.
    Ok(client.blocking_close()?)
}
