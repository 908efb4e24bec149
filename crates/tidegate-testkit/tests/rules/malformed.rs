use tidegate_wire::protocol::messages::api_versions::ApiVersionsRequest;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::{RawClient, builder, plain, start};

/// The greatest array length, as an `i32` and as a varint.
const HUGE: [&[u8]; 2] = [&[0x7f, 0xff, 0xff, 0xff], &[0xff, 0xff, 0xff, 0xff, 0x0f]];
const METADATA: i16 = 3;

#[deadline::test(start_paused = true)]
async fn a_huge_length_anywhere_in_any_request_ends_its_connection_at_most() {
    let (cluster, mut other_client) = start(builder()).await;
    let mut hang_ups = Vec::new();
    for api in other_client.call(&ApiVersionsRequest::default(), 0).await.api_keys {
        // A filler of 0 makes empty fields in old versions, and one of 1 does in flexible ones.
        for (version, filler) in [(api.min_version.max(3), 0), (api.max_version, 1)] {
            let version = version.min(api.max_version);
            for at in 0..32 {
                let header = [api.api_key, version, 0, 0, -1].map(i16::to_be_bytes).concat();
                let frame =
                    [&header, &[0][..filler], &vec![filler as u8; at], HUGE[filler]].concat();
                let RawClient(mut socket) = RawClient::to(&cluster, 1).await;
                socket.write_u32(frame.len() as u32).await.unwrap();
                socket.write_all(&frame).await.unwrap();
                socket.shutdown().await.unwrap();
                if socket.read_u8().await.is_err() {
                    hang_ups.push((api.api_key, at));
                }
            }
        }
    }
    // Metadata's body starts with an array, in both encodings.
    assert_eq!(hang_ups.iter().filter(|case| **case == (METADATA, 0)).count(), 2);
    assert_eq!(other_client.write(plain(&["a"])).await, (0, 0));
}
