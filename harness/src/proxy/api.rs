//! The little that the proxy reads of a request.

/// A kind of request, by its key in Kafka's protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Api(pub i16);

#[expect(missing_docs, reason = "these are Kafka's own names")]
impl Api {
    pub const PRODUCE: Self = Self(0);
    pub const FETCH: Self = Self(1);
    pub const LIST_OFFSETS: Self = Self(2);
    pub const METADATA: Self = Self(3);
    pub const OFFSET_COMMIT: Self = Self(8);
    pub const OFFSET_FETCH: Self = Self(9);
    pub const FIND_COORDINATOR: Self = Self(10);
    pub const JOIN_GROUP: Self = Self(11);
    pub const HEARTBEAT: Self = Self(12);
    pub const LEAVE_GROUP: Self = Self(13);
    pub const SYNC_GROUP: Self = Self(14);
    pub const SASL_HANDSHAKE: Self = Self(17);
    pub const API_VERSIONS: Self = Self(18);
    pub const INIT_PRODUCER_ID: Self = Self(22);
    pub const OFFSET_FOR_LEADER_EPOCH: Self = Self(23);
    pub const ADD_PARTITIONS_TO_TXN: Self = Self(24);
    pub const ADD_OFFSETS_TO_TXN: Self = Self(25);
    pub const END_TXN: Self = Self(26);
    pub const TXN_OFFSET_COMMIT: Self = Self(28);
    pub const SASL_AUTHENTICATE: Self = Self(36);
    pub const DESCRIBE_CLUSTER: Self = Self(60);
    pub const CONSUMER_GROUP_HEARTBEAT: Self = Self(68);
    pub const SHARE_GROUP_HEARTBEAT: Self = Self(76);
    pub const SHARE_FETCH: Self = Self(78);
    pub const SHARE_ACKNOWLEDGE: Self = Self(79);
}

/// Whether a broker will answer this request, given with its length prefix.
pub(super) fn expects_reply(api: Api, request: &[u8]) -> bool {
    api != Api::PRODUCE || acks(request) != Some(0)
}

fn acks(produce: &[u8]) -> Option<i16> {
    const VERSION_AT: usize = 6;
    const CLIENT_ID_AT: usize = 12;
    const FIRST_FLEXIBLE: i16 = 9;

    let after_client_id = skip_string(produce.get(CLIENT_ID_AT..)?)?;
    let after_transactional_id = if short(produce.get(VERSION_AT..)?)? < FIRST_FLEXIBLE {
        skip_string(after_client_id)?
    } else {
        // No tagged fields, then a null id: a transaction never uses acks=0.
        after_client_id.strip_prefix(&[0, 0])?
    };
    short(after_transactional_id)
}

fn skip_string(bytes: &[u8]) -> Option<&[u8]> {
    bytes.get(2 + usize::try_from(short(bytes)?).unwrap_or(0)..)
}

fn short(bytes: &[u8]) -> Option<i16> {
    bytes.first_chunk().copied().map(i16::from_be_bytes)
}
