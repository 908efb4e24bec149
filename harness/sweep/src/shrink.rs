//! Makes a shape smaller and plainer for as long as it fails the same check.

use anyhow::Result;
use serde_json::Value;

use crate::shape::Shape;
use crate::verdict::Finding;

/// The most shapes that are tried.
const MAX_TRIES: usize = 120;

/// These go first, since the other tries then cost less.
const COSTLY: [&str; 4] = ["budget", "partitions", "senders", "topics"];

pub(crate) fn shrink(
    mut shape: Shape,
    mut finding: Finding,
    mut fails: impl FnMut(&Shape) -> Result<Option<Finding>>,
) -> Result<(Shape, Finding)> {
    let plain = Shape::PLAIN.fields();
    let others = plain.keys().map(String::as_str).filter(|name| !COSTLY.contains(name));
    let names: Vec<_> =
        COSTLY.into_iter().chain(others).filter(|name| !["seed", "way"].contains(name)).collect();
    let mut tried = vec![shape];
    loop {
        let before = shape;
        for name in &names {
            'field: loop {
                for candidate in candidates(&shape, name)? {
                    if tried.contains(&candidate) || tried.len() > MAX_TRIES {
                        continue;
                    }
                    tried.push(candidate);
                    if let Some(same) = fails(&candidate)? {
                        shape = candidate;
                        finding = same;
                        continue 'field;
                    }
                }
                break;
            }
        }
        if shape == before {
            return Ok((shape, finding));
        }
    }
}

/// The field at its plain value, and then part of the way down to that.
fn candidates(shape: &Shape, name: &str) -> Result<Vec<Shape>> {
    let plain = &Shape::PLAIN.fields()[name];
    let mut values = vec![plain.clone()];
    if let (Some(now), Some(plain)) = (shape.fields()[name].as_u64(), plain.as_u64()) {
        values.extend([now / 8, now / 2].into_iter().filter(|it| *it > plain).map(Value::from));
    }
    let mut candidates = Vec::new();
    for value in values {
        let mut candidate = shape.with(name, value)?;
        if candidate.partitions < shape.partitions && !shape.way.sends() {
            // Each role keeps its part of the partitions.
            let part = |count: usize| count * candidate.partitions / shape.partitions;
            candidate.slow = part(shape.slow);
            candidate.stalled = part(shape.stalled);
        }
        candidates.push(candidate.consistent());
    }
    Ok(candidates)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::shape::{Codec, Way};
    use crate::verdict::Check;

    #[test]
    fn only_what_the_failure_needs_is_left() -> Result<()> {
        let finding = Finding { check: Check::Growth, holds: false, text: String::new() };
        let needed =
            Shape { way: Way::Streams, partitions: 100, codec: Codec::Lz4, ..Shape::PLAIN };
        let large = Shape { partitions: 6400, brokers: 30, hung: 7, uneven: true, ..needed };
        let (small, _) = shrink(large, finding.clone(), |shape| {
            Ok((shape.partitions >= 100 && shape.codec == Codec::Lz4).then(|| finding.clone()))
        })?;
        assert_eq!(small, needed);
        Ok(())
    }
}
