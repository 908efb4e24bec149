//! The least that any client could spend: a bare loop that encodes or decodes records, checksums them and moves them
//! over loopback. It speaks to `floor serve`, in another process, rather than to Kafka.

mod batch;

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};

use anyhow::{Result, ensure};
use bench_shared::{Corpus, Job, Report, Work, start};

fn main() -> Result<()> {
    let job = &Job::from_args()?;
    match (std::env::args().nth(1).as_deref(), job.work) {
        (Some("serve"), _) => serve(job),
        (_, Work::Produce) => produce(job),
        _ => consume(job),
    }
}

fn produce(job: &Job) -> Result<()> {
    let corpus = Corpus::load(job)?;
    let mut socket = TcpStream::connect(&job.bootstrap)?;
    start()?;
    write_all(corpus, job.records, &mut socket)?;
    socket.shutdown(Shutdown::Write)?;
    let mut counted = [0; 8];
    socket.read_exact(&mut counted)?;
    Report::sent(u64::from_be_bytes(counted)).finish()
}

fn consume(job: &Job) -> Result<()> {
    start()?;
    read_all(&mut TcpStream::connect(&job.bootstrap)?)?.finish()
}

/// Prints an address, and plays the broker for one connection to it.
fn serve(job: &Job) -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    println!("{}", listener.local_addr()?);
    let (mut socket, _) = listener.accept()?;
    if job.work == Work::Produce {
        let received = read_all(&mut socket)?;
        Ok(socket.write_all(&received.records.to_be_bytes())?)
    } else {
        write_all(Corpus::load(job)?, job.records, &mut socket)
    }
}

fn write_all(corpus: Corpus, count: u64, socket: &mut TcpStream) -> Result<()> {
    let mut records = corpus.take(count);
    let mut buffer = Vec::new();
    while batch::encode(&mut records, &mut buffer) {
        socket.write_all(&buffer)?;
    }
    Ok(())
}

fn read_all(socket: &mut TcpStream) -> Result<Report> {
    let mut report = Report::default();
    let mut header = [0; batch::HEADER];
    let mut buffer = Vec::new();
    while socket.read(&mut header[..1])? > 0 {
        socket.read_exact(&mut header[1..])?;
        let (length, checksum) = batch::header(header);
        buffer.resize(length, 0);
        socket.read_exact(&mut buffer)?;
        ensure!(crc_fast::crc32_iscsi(&buffer) == checksum, "a batch is corrupt");
        ensure!(batch::decode(&buffer, &mut report).is_some(), "a record is malformed");
    }
    Ok(report)
}
