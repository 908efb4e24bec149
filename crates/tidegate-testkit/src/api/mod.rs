//! The APIs that a broker serves, a file each. Each file says where it departs from Kafka.

mod context;
mod decode;
mod handler;

mod admin;
mod api_versions;
mod fetch;
mod find_coordinator;
mod groups;
mod list_offsets;
mod metadata;
mod offset_for_leader_epoch;
mod produce;
mod share;
mod transactions;

use std::ops::RangeInclusive;

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::ApiKey;
use kafka_protocol::protocol::{Message, StrBytes};

pub(crate) use self::api_versions::UnsupportedApiVersions;
pub(crate) use self::context::RequestContext;
pub(crate) use self::fetch::FetchSessions;
pub(crate) use self::handler::{AnyRequest, EncodedReply};
use self::handler::{Handler, Reply, Throttled};
pub(crate) use self::metadata::snapshot;
use crate::Release;
use crate::builder::Settings;

/// kafka-protocol's messages, with ours in place of those whose latest versions it lacks.
mod messages {
    pub(super) use kafka_protocol::messages::*;

    pub(super) use super::share::messages::{
        DescribeShareGroupOffsetsRequest, ShareAcknowledgeRequest, ShareFetchRequest,
    };
}

/// Each row: the API, its request and response, and its highest version in Kafka 2.1, or -1.
/// Users can see the order of the variants, so new rows go at the end.
macro_rules! apis {
    ($($name:ident: $request:ident => $response:ident, $in_2_1:literal;)*) => {
        /// A kind of request that the cluster serves.
        #[doc(alias("ApiKey", "ApiKeys", "RDKafkaApiKey"))]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Api {
            $(#[doc = concat!("Kafka's `", stringify!($name), "`.")] $name,)*
        }

        impl Api {
            const ALL: &[Self] = &[$(Self::$name),*];

            pub(crate) fn key(self) -> ApiKey {
                match self { $(Self::$name => ApiKey::$name,)* }
            }

            pub(crate) fn decode(self, body: &Bytes, version: i16) -> Option<Box<dyn AnyRequest>> {
                let flexible = self.key().request_header_version(version) >= 2;
                Some(match self {
                    $(Self::$name => {
                        Box::new(decode::request::<messages::$request>(body, version, flexible)?)
                    })*
                })
            }

            fn versions_in(self, release: Release) -> RangeInclusive<i16> {
                let (known, in_2_1) = match self {
                    $(Self::$name => (messages::$request::VERSIONS, $in_2_1),)*
                };
                known.min..=match release {
                    Release::Kafka2_1 => in_2_1,
                    Release::Kafka4_1 if self.is_for_share_groups() => -1,
                    Release::Kafka4_1 | Release::Kafka4_2 => known.max,
                }
            }
        }

        $(impl Throttled for messages::$response {
            fn set_throttle(&mut self, ms: i32) {
                self.throttle_time_ms = ms;
            }
        })*
    };
}

apis! {
    Produce: ProduceRequest => ProduceResponse, 7;
    Fetch: FetchRequest => FetchResponse, 10;
    ListOffsets: ListOffsetsRequest => ListOffsetsResponse, 4;
    Metadata: MetadataRequest => MetadataResponse, 7;
    FindCoordinator: FindCoordinatorRequest => FindCoordinatorResponse, 2;
    ApiVersions: ApiVersionsRequest => ApiVersionsResponse, 2;
    InitProducerId: InitProducerIdRequest => InitProducerIdResponse, 1;
    OffsetForLeaderEpoch: OffsetForLeaderEpochRequest => OffsetForLeaderEpochResponse, 2;
    OffsetCommit: OffsetCommitRequest => OffsetCommitResponse, 6;
    OffsetFetch: OffsetFetchRequest => OffsetFetchResponse, 5;
    JoinGroup: JoinGroupRequest => JoinGroupResponse, 3;
    Heartbeat: HeartbeatRequest => HeartbeatResponse, 2;
    LeaveGroup: LeaveGroupRequest => LeaveGroupResponse, 2;
    SyncGroup: SyncGroupRequest => SyncGroupResponse, 2;
    ConsumerGroupHeartbeat: ConsumerGroupHeartbeatRequest => ConsumerGroupHeartbeatResponse, -1;
    AddPartitionsToTxn: AddPartitionsToTxnRequest => AddPartitionsToTxnResponse, 1;
    AddOffsetsToTxn: AddOffsetsToTxnRequest => AddOffsetsToTxnResponse, 1;
    EndTxn: EndTxnRequest => EndTxnResponse, 1;
    TxnOffsetCommit: TxnOffsetCommitRequest => TxnOffsetCommitResponse, 2;
    DescribeCluster: DescribeClusterRequest => DescribeClusterResponse, -1;
    CreateTopics: CreateTopicsRequest => CreateTopicsResponse, 3;
    DeleteTopics: DeleteTopicsRequest => DeleteTopicsResponse, 3;
    CreatePartitions: CreatePartitionsRequest => CreatePartitionsResponse, 1;
    DescribeConfigs: DescribeConfigsRequest => DescribeConfigsResponse, 2;
    IncrementalAlterConfigs: IncrementalAlterConfigsRequest => IncrementalAlterConfigsResponse, -1;
    DeleteRecords: DeleteRecordsRequest => DeleteRecordsResponse, 1;
    ListGroups: ListGroupsRequest => ListGroupsResponse, 2;
    DescribeGroups: DescribeGroupsRequest => DescribeGroupsResponse, 2;
    ConsumerGroupDescribe: ConsumerGroupDescribeRequest => ConsumerGroupDescribeResponse, -1;
    DeleteGroups: DeleteGroupsRequest => DeleteGroupsResponse, 1;
    OffsetDelete: OffsetDeleteRequest => OffsetDeleteResponse, -1;
    ShareGroupHeartbeat: ShareGroupHeartbeatRequest => ShareGroupHeartbeatResponse, -1;
    ShareGroupDescribe: ShareGroupDescribeRequest => ShareGroupDescribeResponse, -1;
    ShareFetch: ShareFetchRequest => ShareFetchResponse, -1;
    ShareAcknowledge: ShareAcknowledgeRequest => ShareAcknowledgeResponse, -1;
    DescribeShareGroupOffsets: DescribeShareGroupOffsetsRequest => DescribeShareGroupOffsetsResponse, -1;
    AlterShareGroupOffsets: AlterShareGroupOffsetsRequest => AlterShareGroupOffsetsResponse, -1;
    DeleteShareGroupOffsets: DeleteShareGroupOffsetsRequest => DeleteShareGroupOffsetsResponse, -1;
    AlterConfigs: AlterConfigsRequest => AlterConfigsResponse, 1;
}

impl Api {
    pub(crate) fn from_key(key: i16) -> Option<Self> {
        Self::ALL.iter().copied().find(|api| api.key() as i16 == key)
    }

    fn is_for_share_groups(self) -> bool {
        (Self::ShareGroupHeartbeat..=Self::DeleteShareGroupOffsets).contains(&self)
    }

    /// The versions that a cluster serves; empty if it serves none.
    pub(crate) fn versions(self, settings: &Settings) -> RangeInclusive<i16> {
        let (min, max) = self.versions_in(settings.release).into_inner();
        min..=settings.max_versions.get(&self).map_or(max, |cap| max.min(*cap))
    }
}

/// Any of the wire's string types.
fn text<T: From<StrBytes>>(text: &str) -> T {
    StrBytes::from_string(text.into()).into()
}

fn code<T>(result: Result<T, ResponseError>) -> i16 {
    result.err().map_or(0, |error| error.code())
}

/// A broker's address and rack, for which each API has a type of its own.
macro_rules! endpoint {
    ($type:ty, $broker:expr) => {
        <$type>::default()
            .with_host($broker.host.clone())
            .with_port($broker.port.into())
            .with_rack($broker.rack.clone())
    };
}
use endpoint;
