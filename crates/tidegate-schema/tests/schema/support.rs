//! Registries for tests, and messages made of records.

use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tidegate::{Client, Config, End, Message, Record, Start};
use tidegate_schema::{Error, ErrorKind, Registry, RegistryBuilder, Result, Schema};
use tidegate_testkit::{Cluster, SchemaRegistry};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

/// Never dialled: each test gives a dialer.
pub(crate) const URL: &str = "http://registry.test";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Order {
    pub(crate) id: i64,
}

pub(crate) fn order_schema() -> Schema {
    record("shop.Order", json!([{"name": "id", "type": "long"}]))
}

pub(crate) fn record(name: &str, fields: Value) -> Schema {
    Schema::avro(json!({"type": "record", "name": name, "fields": fields}).to_string())
}

pub(crate) async fn in_memory() -> (SchemaRegistry, Registry) {
    let server = SchemaRegistry::start(0).await.unwrap();
    let registry = Registry::builder(URL).dialer(server.dialer()).build().unwrap();
    (server, registry)
}

pub(crate) async fn client(partitions: i32) -> (Cluster, Client) {
    let cluster =
        Cluster::builder().brokers(1).topic("t", partitions).in_memory().start().await.unwrap();
    let client =
        Client::connect(Config::new(cluster.bootstrap()).dialer(cluster.dialer())).await.unwrap();
    (cluster, client)
}

/// The records, as they are read back from the topic `t`.
pub(crate) async fn messages(records: impl IntoIterator<Item = Record<'_>>) -> Vec<Message> {
    let (_cluster, client) = client(1).await;
    let producer = client.producer().build().await.unwrap();
    for record in records {
        producer.send(record.redirect("t")).await.unwrap();
    }
    producer.flush().await.unwrap();
    read_all(&client, "t").await
}

pub(crate) async fn read_all(client: &Client, topic: &str) -> Vec<Message> {
    let mut reader =
        client.reader(topic, Start::Earliest).until(End::Latest).build().await.unwrap().merged();
    let mut messages = Vec::new();
    while let Some(message) = reader.recv().await.unwrap() {
        messages.push(message);
    }
    messages
}

pub(crate) async fn message(record: Record<'_>) -> Message {
    messages([record]).await.remove(0)
}

pub(crate) fn framed(id: i32, body: &[u8]) -> Record<'static> {
    Record::to("t").value([&[0][..], &id.to_be_bytes(), body].concat())
}

/// `json`, written with `schema` as the latest of its subject.
pub(crate) async fn written(registry: &Registry, schema: &Schema, json: &str) -> Result<Message> {
    let id = registry.register("t-value", schema).await?.id();
    let codec = registry.dynamic().writer_schema(tidegate_schema::WriterSchema::Id(id));
    Ok(message(codec.encode(Record::to("t"), json).await?).await)
}

#[track_caller]
pub(crate) fn assert_fails<T: std::fmt::Debug>(
    outcome: Result<T>,
    kind: ErrorKind,
    phrase: &str,
) -> Error {
    let error = outcome.expect_err(phrase);
    assert!(
        error.kind() == kind && error.to_string().contains(phrase),
        "not {kind:?}, `{phrase}`: {error:?}"
    );
    assert!(error.to_string().len() < 1000, "{error}");
    error
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Request {
    pub(crate) host: String,
    /// As in `GET /subjects`.
    pub(crate) line: String,
    /// The headers, and then the body.
    pub(crate) text: String,
}

impl Request {
    /// The number that follows `prefix`.
    pub(crate) fn number_after(&self, prefix: &str) -> Option<i32> {
        self.line.split_once(prefix)?.1.split(|it: char| !it.is_ascii_digit()).next()?.parse().ok()
    }
}

pub(crate) enum Reply {
    Json(u16, Value),
    Text(u16, &'static str),
    Endless,
    Never,
}

impl Reply {
    pub(crate) fn schema(schema: &Schema) -> Self {
        Self::Json(200, json!({"schema": schema.text(), "schemaType": schema.schema_type().name()}))
    }

    pub(crate) fn no_schema() -> Self {
        Self::Json(404, json!({"error_code": 40403, "message": "Schema not found"}))
    }
}

/// A server that answers as a test says, and keeps the requests.
#[derive(Clone)]
pub(crate) struct Scripted {
    script: Arc<dyn Fn(&Request) -> Reply + Send + Sync>,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Scripted {
    pub(crate) fn new(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        Self { script: Arc::new(script), requests: Arc::default() }
    }

    pub(crate) fn registry(&self) -> Registry {
        self.behind(Registry::builder(URL)).build().unwrap()
    }

    pub(crate) fn behind(&self, builder: RegistryBuilder) -> RegistryBuilder {
        let server = self.clone();
        builder.dialer(move |host, _| {
            let (client, stream) = tokio::io::duplex(64 << 10);
            tokio::spawn(server.clone().serve(host, stream));
            std::future::ready(Ok(client))
        })
    }

    pub(crate) fn requests(&self) -> Vec<Request> {
        self.requests.lock().clone()
    }

    pub(crate) async fn serve(
        self,
        host: String,
        stream: impl AsyncRead + AsyncWrite + Unpin,
    ) -> io::Result<()> {
        let mut stream = BufReader::new(stream);
        let mut request = Request { host, ..Request::default() };
        stream.read_line(&mut request.line).await?;
        request.line = request.line.replace(" HTTP/1.1\r\n", "");
        while stream.read_line(&mut request.text).await? > 2 {}
        let length = request
            .text
            .lines()
            .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        (&mut stream).take(length.unwrap_or(0)).read_to_string(&mut request.text).await?;
        self.requests.lock().push(request.clone());
        let (status, body) = match (self.script)(&request) {
            Reply::Json(status, json) => (status, json.to_string()),
            Reply::Text(status, text) => (status, text.to_owned()),
            Reply::Never => std::future::pending().await,
            Reply::Endless => {
                stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
                return tokio::io::copy(&mut tokio::io::repeat(b' '), &mut stream).await.map(drop);
            }
        };
        let head = format!(
            "HTTP/1.1 {status} \r\nlocation: http://other.test/\r\ncontent-length: {}",
            body.len()
        );
        stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).await?;
        stream.shutdown().await
    }
}
