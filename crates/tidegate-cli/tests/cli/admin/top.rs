use std::fs::File;
use std::io::{Read, Write};

use harness::{Topic, scenario};
use rustix::process::Signal;
use rustix::termios::{LocalModes, tcgetattr};
use tidegate::ErrorCode;
use tidegate_testkit::{Api, Fault};
use tokio::sync::watch;
use tokio::time::timeout;

use super::text;
use crate::numbers;
use crate::support::{Running, TIMEOUT, terminal, tidegate};

/// `top` on a pseudo-terminal.
struct Top {
    running: Running,
    keyboard: File,
    device: File,
    /// What it has written since the last wait.
    output: watch::Sender<Vec<u8>>,
}

impl Top {
    fn start(brokers: &str, flags: &str) -> Self {
        let (keyboard, device) = terminal();
        let mut command = tidegate(brokers, &format!("top --interval 100ms {flags}"));
        command.0.stdin(device.try_clone().unwrap()).stdout(device.try_clone().unwrap());
        let output = watch::Sender::new(Vec::new());
        let (mut screen, written) = (keyboard.try_clone().unwrap(), output.clone());
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(count @ 1..) = screen.read(&mut buffer) {
                written.send_modify(|output| output.extend(&buffer[..count]));
            }
        });
        Self { running: command.spawn(), keyboard, device, output }
    }

    /// Waits for a line with these words in this order, however many spaces lie between.
    async fn shows(&self, words: &str) {
        let mut output = self.output.subscribe();
        let has_line = |output: &Vec<u8>| {
            String::from_utf8_lossy(output).split(";1H").any(|line| {
                let mut shown = line.split([' ', '\x1b']).filter(|word| !word.is_empty());
                words.split(' ').all(|word| shown.any(|it| it.ends_with(word)))
            })
        };
        let is_shown = timeout(TIMEOUT / 4, output.wait_for(has_line)).await.is_ok();
        let output = self.output.send_replace(Vec::new());
        assert!(is_shown, "no `{words}` in {}", String::from_utf8_lossy(&output).escape_debug());
    }

    fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    async fn assert_ends_and_restores_the_terminal(self) {
        self.shows("[?1049l").await;
        self.running.wait().await.assert_exit(0, &[]);
        let modes = tcgetattr(&self.device).unwrap().local_modes;
        assert!(modes.contains(LocalModes::ECHO | LocalModes::ICANON));
    }
}

scenario! {
    async fn it_follows_a_topic_and_its_group_and_opens_each(cluster) {
        let brokers = cluster.bootstrap();
        let topic = cluster.create_topic(Topic::unique("top")).await?;
        let group = format!("{topic}-g");
        text(brokers, &format!("groups reset {group} -t {topic} --to end --execute")).await;
        let mut top = Top::start(brokers, &format!("-t {topic}"));
        top.shows(&format!("{group} 0 0 0 ▁")).await;

        tidegate(brokers, &format!("produce -t {topic}")).feed(numbers(0..77)).await.text();
        top.shows(&format!("{group} 77 █ no members")).await;
        top.press("\r");
        top.shows("likely cause: the group has no members").await;
        top.press("\x1b[D\t\r");
        top.shows(&format!("groups: {group}")).await;
        top.press("q");
        top.assert_ends_and_restores_the_terminal().await;
    }
}

#[deadline::test]
async fn a_failed_round_shows_as_unknown_and_a_signal_restores_the_terminal() {
    let (cluster, brokers) = crate::cluster(1).await;
    cluster.set_committed_offset("billing", "t", 0, 0);
    tidegate(&brokers, "top").run().await.assert_exit(2, &["needs a terminal"]);
    let top = Top::start(&brokers, "");
    top.shows("billing 0 0 0").await;
    let fault =
        cluster.inject(Fault::error(ErrorCode::GROUP_AUTHORIZATION_FAILED).api(Api::OffsetFetch));
    top.shows("billing - - - not measured").await;
    fault.release();
    top.shows("billing 0 0 0").await;
    top.running.signal(Signal::TERM);
    top.assert_ends_and_restores_the_terminal().await;
}
