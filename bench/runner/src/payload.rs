//! The records that clients send: seeded, so that every client and every run gets the same ones.

use std::fmt::Write;

use bench_shared::KEY_SIZE;
use fastrand::Rng;

/// How values are filled.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Payload {
    /// Lines of JSON from a shop's click stream, cut off at this size.
    Events(usize),
    /// One event and then spaces up to this size, as in a fixed-width export. It compresses extremely well.
    Padded(usize),
}

const ACTIONS: [&str; 6] = ["view", "search", "add_to_cart", "remove", "checkout", "review"];
const COUNTRIES: [&str; 8] = ["BR", "DE", "FR", "GB", "IN", "JP", "NG", "US"];
const DEVICES: [&str; 4] = ["android", "ios", "desktop", "tablet"];

impl Payload {
    pub(crate) fn size(self) -> usize {
        let (Self::Events(size) | Self::Padded(size)) = self;
        size
    }

    /// About `bytes` of keys and values, back to back.
    pub(crate) fn corpus(self, bytes: usize) -> Vec<u8> {
        let mut rng = Rng::with_seed(1);
        let mut clock = 1_767_225_600_000;
        let mut corpus = String::new();
        while corpus.len() < bytes {
            let end = corpus.len() + KEY_SIZE + self.size();
            let _ = write!(corpus, "u{:0digits$}", rng.u32(..1_000_000), digits = KEY_SIZE - 1);
            event(&mut corpus, &mut rng, &mut clock);
            while corpus.len() < end {
                match self {
                    Self::Events(_) => event(&mut corpus, &mut rng, &mut clock),
                    Self::Padded(_) => corpus.push(' '),
                }
            }
            corpus.truncate(end);
        }
        corpus.into_bytes()
    }
}

fn event(out: &mut String, rng: &mut Rng, clock: &mut u64) {
    *clock += rng.u64(..40);
    let mut pick = |words: &[&'static str]| words[rng.usize(..words.len())];
    let action = pick(&ACTIONS);
    let country = pick(&COUNTRIES);
    let device = pick(&DEVICES);
    let id = rng.u64(..1 << 48);
    let item = rng.u32(..50_000);
    let cents = rng.u32(99..20_000);
    let _ = write!(
        out,
        r#"{{"id":"{id:012x}","at":{clock},"action":"{action}","item":{item},"cents":{cents},"#
    );
    let _ = writeln!(out, r#""country":"{country}","device":"{device}"}}"#);
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn a_corpus_is_repeatable_and_holds_whole_distinct_records() {
        for payload in [Payload::Events(100), Payload::Events(1000), Payload::Padded(10_000)] {
            let corpus = payload.corpus(200_000);
            let records = corpus.chunks(KEY_SIZE + payload.size());
            assert!(
                records.clone().all(
                    |r| r.len() == KEY_SIZE + payload.size() && r[KEY_SIZE..].starts_with(b"{")
                )
            );
            assert_eq!(records.clone().collect::<HashSet<_>>().len(), records.len());
            assert_eq!(corpus, payload.corpus(200_000));
        }
    }
}
