//! The proxy in front of a broker that echoes each frame.

use std::io::{self, ErrorKind};
use std::time::Duration;

use harness::{Api, Fault, Proxy, Requests, Result};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout};

const LONG: Duration = Duration::from_secs(3600);

/// A proxy, and the correlation ids of the requests that got through it.
fn echoing() -> (Proxy, mpsc::UnboundedReceiver<u8>) {
    let (seen, arrivals) = mpsc::unbounded_channel();
    let proxy = Proxy::over(move |_, _| {
        let ((near, mut far), seen) = (tokio::io::duplex(1 << 16), seen.clone());
        tokio::spawn(async move {
            while let Ok(frame) = read_frame(&mut far).await {
                let _ = seen.send(frame[11]);
                let _ = far.write_all(&frame).await;
            }
        });
        async { Ok(near) }
    });
    (proxy, arrivals)
}

async fn dial(proxy: &Proxy, host: &str) -> io::Result<DuplexStream> {
    proxy.dialer()(host.into(), 1).await
}

fn request(api: Api, version: u8, id: u8, body: &[u8]) -> Vec<u8> {
    let header = [0, api.0 as u8, 0, version, 0, 0, 0, id, 0, 1, b'c'];
    [&((header.len() + body.len()) as u32).to_be_bytes()[..], &header, body].concat()
}

async fn send(to: &mut DuplexStream, api: Api, id: u8) -> io::Result<()> {
    to.write_all(&request(api, 0, id, &[])).await
}

async fn receive(from: &mut DuplexStream) -> io::Result<u8> {
    Ok(read_frame(from).await?[11])
}

async fn read_frame(from: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
    let length = from.read_u32().await?;
    let mut body = vec![0; length as usize];
    from.read_exact(&mut body).await?;
    Ok([&length.to_be_bytes()[..], &body].concat())
}

#[deadline::test(start_paused = true)]
async fn pipelined_requests_share_one_round_trip_and_are_counted() -> Result<()> {
    let (proxy, _) = echoing();
    proxy.set_round_trip(Duration::from_millis(70));
    let (mut client, start) = (dial(&proxy, "a").await?, Instant::now());
    for id in 0..5 {
        client.write_all(&request(Api::FETCH, 0, id, &[0; 499_985])).await?;
    }
    for id in 0..5 {
        assert_eq!(receive(&mut client).await?, id);
    }

    assert_eq!(start.elapsed(), Duration::from_millis(70));
    let counts = proxy.counts_at("a:1");
    assert_eq!(counts.of(Api::FETCH), Requests { total: 5, in_flight: 0, peak_in_flight: 5 });
    assert_eq!((counts.request_bytes, counts.reply_bytes), (2_500_000, 2_500_000));
    proxy.reset_counts();
    assert_eq!(proxy.counts().of(Api::FETCH), Requests::default());
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn a_produce_without_acks_is_never_in_flight() -> Result<()> {
    let (proxy, _) = echoing();
    proxy.inject(Fault::hold_request());
    let mut client = dial(&proxy, "a").await?;
    for acks in [0, 1] {
        client.write_all(&request(Api::PRODUCE, 7, 0, &[255, 255, 0, acks])).await?;
        client.write_all(&request(Api::PRODUCE, 12, 0, &[0, 0, 0, acks])).await?;
    }
    assert!(timeout(LONG, receive(&mut client)).await.is_err());
    let expected = Requests { total: 4, in_flight: 2, peak_in_flight: 2 };
    assert_eq!(proxy.counts().of(Api::PRODUCE), expected);
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn a_fault_picks_by_broker_api_and_count() -> Result<()> {
    let (proxy, _) = echoing();
    let fault =
        proxy.inject(Fault::delay_reply(LONG).broker("a:1").api(Api::FETCH).skip(1).times(1));
    let mut delayed = Vec::new();
    let fetch = ("a", Api::FETCH);
    for (host, api) in [("b", Api::FETCH), ("a", Api::METADATA), fetch, fetch, fetch] {
        let (mut client, start) = (dial(&proxy, host).await?, Instant::now());
        send(&mut client, api, 0).await?;
        receive(&mut client).await?;
        delayed.push(start.elapsed() == LONG);
    }
    assert_eq!((delayed, fault.hits()), (vec![false, false, false, true, false], 1));
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn only_a_request_whose_reply_was_cut_was_seen_by_the_broker() -> Result<()> {
    for (fault, seen) in [(Fault::cut_request(), None), (Fault::cut_reply(), Some(7))] {
        let (proxy, mut arrivals) = echoing();
        proxy.inject(fault);
        let mut client = dial(&proxy, "a").await?;
        send(&mut client, Api::FETCH, 7).await?;
        assert_eq!(receive(&mut client).await.unwrap_err().kind(), ErrorKind::UnexpectedEof);
        assert_eq!(arrivals.try_recv().ok(), seen);
        assert_eq!(proxy.counts().of(Api::FETCH).in_flight, 0);
    }
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn a_held_request_arrives_when_released_though_the_client_has_gone() -> Result<()> {
    let (proxy, mut arrivals) = echoing();
    let hold = proxy.inject(Fault::hold_request());
    send(&mut dial(&proxy, "a").await?, Api::END_TXN, 7).await?;
    hold.hit(1).await;
    assert!(timeout(LONG, arrivals.recv()).await.is_err());
    hold.release();
    assert_eq!(timeout(LONG, arrivals.recv()).await?, Some(7));
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn writes_block_while_the_proxy_does_not_read() -> Result<()> {
    let (proxy, _) = echoing();
    let mut client = dial(&proxy, "a").await?;
    proxy.inject(Fault::stop_reading());
    let large = request(Api::FETCH, 0, 0, &vec![0; 1 << 20]);
    let mut write = std::pin::pin!(client.write_all(&large));
    assert!(timeout(LONG, &mut write).await.is_err());
    proxy.release_faults();
    Ok(timeout(LONG, write).await??)
}

#[deadline::test(start_paused = true)]
async fn one_broker_is_cut_off_and_the_other_goes_on() -> Result<()> {
    let (proxy, _) = echoing();
    let (mut a, mut b) = (dial(&proxy, "a").await?, dial(&proxy, "b").await?);
    proxy.inject(Fault::refuse_connections().broker("a:1"));
    proxy.cut("a:1");

    assert_eq!(timeout(LONG, receive(&mut a)).await?.unwrap_err().kind(), ErrorKind::UnexpectedEof);
    assert_eq!(dial(&proxy, "a").await.unwrap_err().kind(), ErrorKind::ConnectionRefused);
    send(&mut b, Api::FETCH, 7).await?;
    assert_eq!(receive(&mut b).await?, 7);
    Ok(())
}

#[deadline::test]
async fn a_front_rewrites_the_new_leader_at_the_end_of_a_reply_but_not_the_records() -> Result<()> {
    let (proxy, _) = echoing();
    let mut client = TcpStream::connect(proxy.front("a:1")?).await?;
    let stand_in: u32 = proxy.front("127.0.0.1:2")?.rsplit(':').next().unwrap().parse()?;
    let address = |port: u32| [&b"\x0a127.0.0.1"[..], &port.to_be_bytes()].concat();
    let frame =
        |leader| request(Api::FETCH, 16, 0, &[address(2), vec![0; 1000], address(leader)].concat());

    client.write_all(&frame(2)).await?;
    assert_eq!(read_frame(&mut client).await?, frame(stand_in));
    Ok(())
}
