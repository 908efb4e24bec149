//! From a record to its text: decoding, the filter and the format.

use anyhow::Result;
use tidegate::MessageRef;

use super::decode::{Decoded, Decoder};
use super::filter::Filter;
use super::format::Formatter;
use crate::{output, schemas};

#[derive(Debug)]
pub(super) struct Renderer {
    formatter: Formatter,
    filter: Option<Filter>,
    decoder: Option<Decoder>,
    /// Whether the first record that seems to name a schema gets a hint.
    may_hint: bool,
}

impl Renderer {
    pub(super) fn new(
        formatter: Formatter,
        filter: Option<Filter>,
        decoder: Option<Decoder>,
        is_quiet: bool,
    ) -> Self {
        let may_hint = !is_quiet && decoder.is_none() && formatter.shows_raw_bytes();
        Self { formatter, filter, decoder, may_hint }
    }

    /// Appends `message` if it matches, and says whether it did.
    #[inline]
    pub(super) async fn render(
        &mut self,
        message: MessageRef<'_>,
        out: &mut Vec<u8>,
    ) -> Result<bool> {
        match &mut self.decoder {
            None => Ok(self.render_raw(message, out)),
            Some(decoder) => {
                Box::pin(render_decoded(
                    decoder,
                    self.filter.as_ref(),
                    &self.formatter,
                    message,
                    out,
                ))
                .await
            }
        }
    }

    #[inline]
    fn render_raw(&mut self, message: MessageRef<'_>, out: &mut Vec<u8>) -> bool {
        if self.filter.as_ref().is_some_and(|filter| !filter.matches(message)) {
            return false;
        }
        if self.may_hint && schemas::seems_framed(message) {
            self.may_hint = false;
            output::note(
                "note: these records seem to have schemas; try --registry URL --decode value",
            );
        }
        self.formatter.write(message, Decoded::default(), out);
        true
    }
}

/// Decodes no more of a record than it takes to rule it out.
async fn render_decoded(
    decoder: &mut Decoder,
    filter: Option<&Filter>,
    formatter: &Formatter,
    message: MessageRef<'_>,
    out: &mut Vec<u8>,
) -> Result<bool> {
    let all = Filter::default();
    let filter = filter.unwrap_or(&all);
    if !filter.matches_headers(message) {
        return Ok(false);
    }
    let key = decoder.key(message).await?;
    if !key
        .as_ref()
        .map_or_else(|| filter.matches_key(message.key()), |json| filter.matches_decoded_key(json))
    {
        return Ok(false);
    }
    let value = decoder.value(message).await?;
    if !filter.matches_value(value.as_ref().map(String::as_bytes).or(message.value())) {
        return Ok(false);
    }
    formatter.write(message, Decoded { key: key.as_deref(), value: value.as_deref() }, out);
    Ok(true)
}
