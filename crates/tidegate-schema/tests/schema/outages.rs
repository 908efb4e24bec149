//! Who waits for the registry, for how long, and what is kept.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use serde_json::json;
use tidegate::consumer::Keyed;
use tidegate::{End, Record, Start};
use tidegate_schema::{Error, ErrorKind, Registry};
use tokio::time::{Instant, sleep};

use crate::support::{
    Order, Reply, Scripted, URL, assert_fails, client, framed, in_memory, message, messages,
    order_schema,
};

fn always_the_order() -> Scripted {
    Scripted::new(|_| Reply::schema(&order_schema()))
}

#[deadline::test(start_paused = true)]
async fn concurrent_misses_make_one_request_and_then_nothing_waits() {
    let server = always_the_order();
    let registry = server.registry();
    let read = message(framed(1, &[14])).await;
    let codecs = [registry.dynamic(), registry.dynamic()];

    // The first to ask is never polled again.
    let mut neglected = Box::pin(codecs[0].decode(&read));
    assert!(neglected.as_mut().now_or_never().is_none());
    let outcomes =
        join_all(codecs.iter().cycle().take(10_000).map(|codec| codec.decode(&read))).await;
    assert!(outcomes.iter().all(Result::is_ok));
    assert_eq!(server.requests().len(), 1);
    assert!(registry.dynamic().decode(&read).now_or_never().is_some());
}

#[deadline::test(start_paused = true)]
async fn concurrent_first_records_register_once() {
    let stored = json!({"id": 1, "version": 1, "schema": order_schema().text()});
    let server = Scripted::new(move |_| Reply::Json(200, stored.clone()));
    let orders = server.registry().avro::<Order>(order_schema()).unwrap();
    let outcomes =
        join_all((0..1000).map(|_| orders.encode(Record::to("t"), &Order { id: 7 }))).await;
    assert!(outcomes.iter().all(Result::is_ok));
    let lines = Vec::from_iter(server.requests().into_iter().map(|request| request.line));
    assert_eq!(
        lines,
        ["POST /subjects/t-value?normalize=false", "GET /schemas/ids/1?subject=t-value"]
    );
}

#[deadline::test(start_paused = true)]
async fn a_schema_that_hangs_holds_up_only_its_own_partition() {
    let server = Scripted::new(|request| match request.number_after("/ids/") {
        Some(1) => Reply::Never,
        _ => Reply::schema(&order_schema()),
    });
    let codec = server.registry().dynamic();
    let (_cluster, client) = client(2).await;
    let producer = client.producer().build().await.unwrap();
    for (partition, id) in [(0, 1), (1, 2), (1, 3)] {
        producer.send(framed(id, &[14]).partition(partition)).await.unwrap().await.unwrap();
    }

    let start = Instant::now();
    let (done, mut times) = tokio::sync::mpsc::channel(3);
    let consumer = client.consumer("g", ["t"], Start::Earliest).build().await.unwrap();
    tokio::spawn(consumer.for_each_partition(move |mut partition| {
        let (codec, done) = (codec.clone(), done.clone());
        async move {
            while let Some((message, ack)) = partition.recv().await? {
                let is_ok = codec.decode(&message).await.is_ok();
                done.send((message.partition(), is_ok, start.elapsed() > Duration::from_secs(20)))
                    .await
                    .unwrap();
                ack.done();
            }
            Ok(())
        }
    }));
    for expected in [(1, true, false), (1, true, false), (0, false, true)] {
        assert_eq!(times.recv().await.unwrap(), expected);
    }
}

#[deadline::test(start_paused = true)]
async fn a_registry_that_is_down_is_retried_to_the_deadline_and_blames_no_record() {
    let read = message(framed(1, &[14])).await;
    for seconds in [3, 30, 300] {
        for reply in [|| Reply::Never, || Reply::Text(503, ""), || Reply::Text(429, "")] {
            let server = Scripted::new(move |_| reply());
            let timeout = Duration::from_secs(seconds);
            let codec =
                server.behind(Registry::builder(URL)).timeout(timeout).build().unwrap().dynamic();
            let start = Instant::now();
            let phrase = "t[0] at offset 0 with schema 1: gave up after";
            assert!(
                assert_fails(codec.decode(&read).await, ErrorKind::Unavailable, phrase)
                    .is_passing()
            );
            assert!((timeout / 2..=timeout).contains(&start.elapsed()), "{:?}", start.elapsed());
            assert!((3..10 + seconds as usize).contains(&server.requests().len()));
        }
    }
}

#[deadline::test(start_paused = true)]
async fn every_wait_ends_however_many_schemas_hang() {
    let server = Scripted::new(|_| Reply::Never);
    let codec = server.registry().dynamic();
    let read = messages((1..=1000).map(|id| framed(id, &[14]))).await;
    let start = Instant::now();
    let outcomes = join_all(read.iter().map(|message| codec.decode(message))).await;
    assert!(outcomes.into_iter().all(|outcome| outcome.unwrap_err().is_passing()));
    assert!(start.elapsed() <= Duration::from_secs(31), "{:?}", start.elapsed());
}

#[deadline::test(start_paused = true)]
async fn only_the_registrys_own_word_makes_a_record_undecodable() {
    let read = message(framed(1, &[14])).await;
    for (reply, kind, phrase) in [
        ((|| Reply::no_schema()) as fn() -> Reply, ErrorKind::NotFound, "Schema not found"),
        (|| Reply::Text(404, "<html>"), ErrorKind::Unavailable, "is the URL right?"),
        (
            || Reply::Json(404, json!({"error_code": 404})),
            ErrorKind::Unavailable,
            "is the URL right?",
        ),
        (
            || Reply::Text(200, "<html>"),
            ErrorKind::Unavailable,
            "does not answer as a registry does",
        ),
        (|| Reply::Text(302, ""), ErrorKind::Unavailable, "302"),
        (|| Reply::Text(401, ""), ErrorKind::Denied, "401"),
    ] {
        let server = Scripted::new(move |_| reply());
        let error = assert_fails(server.registry().dynamic().decode(&read).await, kind, phrase);
        assert_eq!(error.is_passing(), kind != ErrorKind::NotFound);
        assert!(server.requests().iter().all(|request| request.host == "registry.test"));
    }

    let old = Scripted::new(|it| {
        if it.line.ends_with("/types") { Reply::Text(200, "[]") } else { Reply::Text(404, "") }
    });
    let noise = message(Record::to("t").value([1; 20])).await;
    assert_fails(
        old.registry().dynamic().decode(&noise).await,
        ErrorKind::NotFound,
        "no schema by a GUID",
    );
}

#[deadline::test(start_paused = true)]
async fn a_missing_schema_is_asked_for_once_a_second() {
    let server = Scripted::new(|_| Reply::no_schema());
    let codec = server.registry().dynamic();
    let read = message(framed(1, &[14])).await;
    for round in 1..=2 {
        for _ in 0..100 {
            assert!(codec.decode(&read).await.is_err());
        }
        assert_eq!(server.requests().len(), 2 * round);
        sleep(Duration::from_secs(1)).await;
    }
}

#[deadline::test(start_paused = true)]
async fn the_next_url_is_tried_and_kept() {
    let server = Scripted::new(|it| {
        if it.host == "a.test" { Reply::Never } else { Reply::schema(&order_schema()) }
    });
    let registry =
        server.behind(Registry::builder("http://a.test, http://b.test/api/")).build().unwrap();
    for id in [1, 2] {
        let _ = registry.schema(id).await.unwrap();
    }
    let asked =
        Vec::from_iter(server.requests().into_iter().map(|it| format!("{} {}", it.host, it.line)));
    assert_eq!(
        asked,
        [
            "a.test GET /schemas/ids/1",
            "b.test GET /api/schemas/ids/1",
            "b.test GET /api/schemas/ids/2"
        ]
    );
}

#[deadline::test(start_paused = true)]
async fn the_cache_keeps_what_was_used_last_within_its_bytes() {
    let server = always_the_order();
    let codec =
        server.behind(Registry::builder(URL)).cache_bytes(20_000).build().unwrap().dynamic();
    let read = messages((0..200).map(|id| framed(id, &[14]))).await;
    // These fill the room that the codec has for itself.
    for message in &read[..100] {
        codec.decode(message).await.unwrap();
    }
    let (busy, once) = (&read[120], &read[121]);
    for message in &read[100..] {
        codec.decode(message).await.unwrap();
        codec.decode(busy).await.unwrap();
    }
    assert_eq!(server.requests().len(), 200);
    codec.decode(once).await.unwrap();
    assert_eq!(server.requests().len(), 201);
}

#[deadline::test(start_paused = true)]
async fn any_number_of_topics_share_a_schema_and_find_it_as_cheaply_as_the_first() {
    let server = Scripted::new(|request| match request.number_after("/ids/") {
        Some(_) => {
            let references = json!([{"name": "shop.Order", "subject": "order", "version": 1}]);
            Reply::Json(200, json!({"schema": r#""shop.Order""#, "references": references}))
        }
        None => Reply::Json(200, json!({"id": 9, "version": 1, "schema": order_schema().text()})),
    });
    let codec = server.registry().dynamic();
    let read = Vec::from_iter((0..1000).map(|number| {
        let record = framed(number % 2, &[14]).redirect(format!("t{number}"));
        tidegate::fuzzing::to_message(&record).unwrap()
    }));
    assert!(join_all(read.iter().map(|it| codec.decode(it))).await.iter().all(Result::is_ok));
    let for_references = server.requests().into_iter().filter(|it| it.line.contains("/versions/"));
    assert_eq!(for_references.count(), 2);

    let allocations = BTreeSet::from_iter(read.iter().map(|message| {
        let decode = || drop(codec.decode(message).now_or_never().unwrap().unwrap());
        allocation_counter::measure(decode).count_total
    }));
    assert_eq!(allocations.len(), 1, "{allocations:?}");
}

#[deadline::test(start_paused = true)]
async fn an_outage_dead_letters_nothing_and_a_bad_record_is_dead_lettered() {
    let (server, registry) = in_memory().await;
    let (cluster, client) = client(1).await;
    let producer = client.producer().build().await.unwrap();
    registry.register("t-value", &order_schema()).await.unwrap();
    for record in
        [framed(1, &[2]), framed(1, &[]), framed(1, &[4]), framed(9, &[6]), framed(1, &[8])]
    {
        producer.send(record.key("k")).await.unwrap().await.unwrap();
    }

    server.set_down(true);
    let orders = registry.avro::<Order>(order_schema()).unwrap();
    let (done, mut ids) = tokio::sync::mpsc::channel(5);
    let consumer =
        client.consumer("g", ["t"], Start::Earliest).until(End::Latest).build().await.unwrap();
    let work = Keyed::new(4).passing(Error::is_passing).dead_letters(&producer, "dead");
    let running = tokio::spawn(consumer.for_each_keyed(work, move |message| {
        let (orders, done) = (orders.clone(), done.clone());
        async move {
            done.send(orders.decode(&message).await?.unwrap().id).await.unwrap();
            Ok(())
        }
    }));
    sleep(Duration::from_secs(600)).await;
    assert!(ids.is_empty() && !client.health().is_ready());

    server.set_down(false);
    running.await.unwrap().unwrap();
    client.close().await.unwrap();
    assert_eq!(Vec::from_iter(std::iter::from_fn(|| ids.try_recv().ok())), [1, 2, 4]);
    assert_eq!(cluster.records("dead", 0).len(), 2);
}

#[deadline::test(start_paused = true)]
async fn a_tls_handshake_that_breaks_off_is_retried() {
    let hang_up = |_, _| std::future::ready(Ok(tokio::io::duplex(1).0));
    let trust = tidegate::security::Tls::new()
        .trust_pem(rcgen::generate_simple_self_signed([]).unwrap().cert.pem());
    let registry =
        Registry::builder("https://registry.test").tls(trust).dialer(hang_up).build().unwrap();
    assert_fails(registry.subjects().await, ErrorKind::Unavailable, "gave up after");
}
