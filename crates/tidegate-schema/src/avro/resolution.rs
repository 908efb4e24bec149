//! Rewrites a datum of one schema as a datum of another. The library then reads it as it reads today's records.

use super::cursor::{Cursor, TooShort};
use super::layout::Layout;
use crate::error::{Error, Result};
use crate::framing::put_zigzag;
use crate::limits::{self, TOO_LARGE};

/// What to do with each part of the writer's schema.
pub(super) struct Resolution {
    pub(super) root: Step,
    pub(super) records: Vec<Record>,
}

pub(super) enum Step {
    Varint,
    Fixed(usize),
    Sized,
    LongToFloat,
    LongToDouble,
    FloatToDouble,
    /// The reader's index for each of the writer's symbols, or else that symbol.
    Enum(Box<[Result<usize, Box<str>>]>),
    Array(Box<Step>),
    Map(Box<Step>),
    FromUnion(Box<[Step]>),
    IntoUnion(usize, Box<Step>),
    Record(usize),
    Fail(Error),
}

#[derive(Default)]
pub(super) struct Record {
    /// The reader's.
    pub(super) fields: Box<[Field]>,
    /// Whether they can be taken in one pass over the writer's.
    pub(super) is_in_order: bool,
    /// The position of the writer's record in its [`Layout`].
    pub(super) in_layout: usize,
}

pub(super) struct Field {
    pub(super) name: String,
    pub(super) source: Source,
}

pub(super) enum Source {
    /// With its position among the writer's fields.
    Written(usize, Step),
    Default(Result<Vec<u8>>),
}

impl Resolution {
    /// `datum` must have passed the check of the writer's `layout`, which bounds its counts and its depth.
    pub(super) fn rewrite(&self, layout: &Layout, datum: &[u8]) -> Result<Vec<u8>> {
        let mut rewriter = Rewriter {
            records: &self.records,
            layout,
            rest: Cursor(datum),
            out: Vec::with_capacity(datum.len() + 64),
            limit: limits::max_decoded(datum.len()),
        };
        rewriter.value(&self.root)?;
        Ok(rewriter.out)
    }
}

struct Rewriter<'a> {
    records: &'a [Record],
    layout: &'a Layout,
    rest: Cursor<'a>,
    out: Vec<u8>,
    limit: usize,
}

impl Rewriter<'_> {
    /// The usual fields are copied without a call.
    #[inline(always)]
    fn value(&mut self, step: &Step) -> Result<()> {
        let start = self.rest.0;
        match step {
            Step::Varint => _ = self.rest.long()?,
            Step::Fixed(size) => _ = self.rest.take(*size)?,
            Step::Sized => _ = self.rest.sized()?,
            _ => return self.other_value(step),
        }
        self.out.extend_from_slice(&start[..start.len() - self.rest.0.len()]);
        Ok(())
    }

    fn other_value(&mut self, step: &Step) -> Result<()> {
        match step {
            Step::Varint | Step::Fixed(_) | Step::Sized => self.value(step)?,
            Step::LongToFloat => {
                let number = self.rest.long()? as f32;
                self.out.extend(number.to_le_bytes());
            }
            Step::LongToDouble => {
                let number = self.rest.long()? as f64;
                self.out.extend(number.to_le_bytes());
            }
            Step::FloatToDouble => {
                self.out.extend(f64::from(self.rest.float()?).to_le_bytes());
            }
            Step::Enum(symbols) => {
                let symbol = symbols.get(self.rest.index()?);
                let symbol =
                    symbol.ok_or_else(|| Error::data("it names a symbol that its enum lacks"))?;
                let index = symbol.as_ref().map_err(|symbol| {
                    Error::data(format_args!("the enum has no symbol `{symbol}`, and no default"))
                })?;
                put_zigzag(*index, &mut self.out);
            }
            Step::Array(item) => self.blocks(|this| this.value(item))?,
            Step::Map(value) => {
                self.blocks(|this| this.value(&Step::Sized).and_then(|()| this.value(value)))?;
            }
            Step::FromUnion(branches) => {
                let branch = branches.get(self.rest.index()?).ok_or(TooShort)?;
                self.value(branch)?;
            }
            Step::IntoUnion(index, branch) => {
                put_zigzag(*index, &mut self.out);
                self.value(branch)?;
            }
            Step::Record(position) => self.record(&self.records[*position])?,
            Step::Fail(error) => return Err(error.clone()),
        }
        Ok(())
    }

    fn record(&mut self, record: &Record) -> Result<()> {
        let count = self.layout.field_count(record.in_layout);
        // Where each of the writer's fields begins, and where the last ends.
        let mut starts = Vec::new();
        if !record.is_in_order {
            starts.push(self.rest);
            for at in 0..count {
                self.layout.skip_fields(record.in_layout, at..at + 1, &mut self.rest)?;
                starts.push(self.rest);
            }
        }
        let mut next = 0;
        let mut go_to = |at: usize, this: &mut Self| {
            let from = std::mem::replace(&mut next, at + 1);
            match starts.get(at) {
                Some(start) => this.rest = *start,
                None if from < at => {
                    this.layout.skip_fields(record.in_layout, from..at, &mut this.rest)?
                }
                None => {}
            }
            Ok(())
        };
        for Field { name, source } in &record.fields {
            let outcome = match source {
                _ if self.out.len() > self.limit => Err(Error::data(TOO_LARGE)),
                Source::Written(at, step) => go_to(*at, self).and_then(|()| self.value(step)),
                Source::Default(Ok(bytes)) => {
                    self.out.extend_from_slice(bytes);
                    Ok(())
                }
                Source::Default(Err(error)) => Err(error.clone()),
            };
            outcome.map_err(|error| error.context(format_args!("field `{name}`")))?;
        }
        go_to(count, self)
    }

    fn blocks(&mut self, mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        while let count @ 1.. = self.rest.block()? {
            put_zigzag(count, &mut self.out);
            (0..count).try_for_each(|_| item(self))?;
        }
        put_zigzag(0, &mut self.out);
        Ok(())
    }
}
