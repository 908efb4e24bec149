//! Questions for one particular broker, asked without a JVM and without the client under test.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use crate::BrokerId;

/// A broker that takes longer counts as frozen.
const TIMEOUT: Duration = Duration::from_secs(3);

/// Where a partition lives.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placement {
    /// The leader, if there is one.
    pub leader: Option<BrokerId>,
    /// The replicas, the preferred leader first.
    pub replicas: Vec<BrokerId>,
    /// The replicas that are in sync.
    pub in_sync: Vec<BrokerId>,
}

/// The unfenced brokers and their addresses, as the broker at `address` knows them.
pub(crate) fn live_brokers(address: &str) -> io::Result<BTreeMap<BrokerId, String>> {
    metadata(address, &[])?.brokers()
}

/// A topic's partitions in order, as the broker at `address` knows them. An unknown topic has none.
pub(crate) fn partitions(address: &str, topic: &str) -> io::Result<Vec<Placement>> {
    let mut reply = metadata(address, &[topic])?;
    let (_brokers, _cluster, _controller) = (reply.brokers()?, reply.string()?, reply.int()?);
    let (_topics, _error, _name) = (reply.int()?, reply.short()?, reply.string()?);
    let [_internal] = reply.bytes()?;
    let partitions: BTreeMap<_, _> = reply.array(|reply| {
        let (_error, index, leader) = (reply.short()?, reply.int()?, reply.int()?);
        let (replicas, in_sync) = (reply.array(Reply::int)?, reply.array(Reply::int)?);
        Ok((index, Placement { leader: (leader >= 0).then_some(leader), replicas, in_sync }))
    })?;
    Ok(partitions.into_values().collect())
}

/// What a coordinator coordinates.
#[derive(Clone, Copy)]
pub(crate) enum CoordinatorType {
    Group = 0,
    Transaction = 1,
}

/// The coordinator of `name`, if the broker at `address` knows one. Asks with FindCoordinator v1.
pub(crate) fn coordinator(
    address: &str,
    key: CoordinatorType,
    name: &str,
) -> io::Result<Option<BrokerId>> {
    let mut reply = call(address, 10, 1, &[string(name), vec![key as u8]].concat())?;
    let (error, _message, id) = (reply.short()?, reply.string()?, reply.int()?);
    Ok((error == 0).then_some(id))
}

/// A group's offsets on a topic, if the broker at `address` is its coordinator and is ready. Asks
/// with OffsetFetch v3.
pub(crate) fn committed(
    address: &str,
    group: &str,
    topic: &str,
) -> io::Result<Option<BTreeMap<i32, i64>>> {
    let every_topic = (-1_i32).to_be_bytes();
    let mut reply = call(address, 9, 3, &[&*string(group), &every_topic].concat())?;
    let partition = |reply: &mut Reply| {
        let (index, offset) = (reply.int()?, i64::from_be_bytes(reply.bytes()?));
        let (_metadata, _error) = (reply.string()?, reply.short()?);
        Ok((index, offset))
    };
    let mut topics: BTreeMap<_, BTreeMap<_, _>> =
        reply.array(|reply| Ok((reply.string()?, reply.array(partition)?)))?;
    Ok((reply.short()? == 0).then(|| topics.remove(topic).unwrap_or_default()))
}

/// Metadata v4, without auto-creation.
fn metadata(address: &str, topics: &[&str]) -> io::Result<Reply> {
    let mut body = (topics.len() as i32).to_be_bytes().to_vec();
    body.extend(topics.iter().flat_map(|topic| string(topic)).chain([0]));
    call(address, 3, 4, &body)
}

/// Returns the reply from after its throttle time.
fn call(address: &str, key: u8, version: u8, body: &[u8]) -> io::Result<Reply> {
    let request = [&[0, key, 0, version], &0_i32.to_be_bytes(), &*string("harness"), body].concat();
    let mut socket = TcpStream::connect(address)?;
    socket.set_read_timeout(Some(TIMEOUT))?;
    socket.write_all(&[&(request.len() as i32).to_be_bytes(), &*request].concat())?;
    let mut reply = Reply(io::BufReader::new(socket));
    let (_length, _correlation_id, _throttle) = (reply.int()?, reply.int()?, reply.int()?);
    Ok(reply)
}

fn string(text: &str) -> Vec<u8> {
    [&(text.len() as i16).to_be_bytes(), text.as_bytes()].concat()
}

struct Reply(io::BufReader<TcpStream>);

impl Reply {
    fn brokers(&mut self) -> io::Result<BTreeMap<BrokerId, String>> {
        self.array(|reply| {
            let (id, host, port) = (reply.int()?, reply.string()?, reply.int()?);
            let _rack = reply.string()?;
            Ok((id, format!("{host}:{port}")))
        })
    }

    fn array<T, C: FromIterator<T>>(
        &mut self,
        item: impl Fn(&mut Self) -> io::Result<T>,
    ) -> io::Result<C> {
        (0..self.int()?).map(|_| item(self)).collect()
    }

    /// Reads null as empty.
    fn string(&mut self) -> io::Result<String> {
        let length = self.short()?.try_into().unwrap_or(0);
        io::read_to_string(self.0.by_ref().take(length))
    }

    fn int(&mut self) -> io::Result<i32> {
        self.bytes().map(i32::from_be_bytes)
    }

    fn short(&mut self) -> io::Result<i16> {
        self.bytes().map(i16::from_be_bytes)
    }

    fn bytes<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.0.read_exact(&mut bytes)?;
        Ok(bytes)
    }
}
