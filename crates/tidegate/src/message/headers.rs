use std::borrow::Cow;
use std::fmt;

use tidegate_wire::batch;

/// A record's headers, in order and with repeats. They are decoded as they are asked for.
///
/// ```
/// # fn show(message: tidegate::Message) {
/// for header in message.headers() {
///     println!("{}: {:?}", header.name(), header.value());
/// }
/// let trace = message.headers().get("traceparent").and_then(|header| header.value());
/// # }
/// ```
#[derive(Clone)]
#[doc(alias("RecordHeaders", "BorrowedHeaders"))]
pub struct Headers<'a>(pub(super) batch::Headers<'a>);

impl<'a> Headers<'a> {
    /// The last header of this name, which by convention overrides any before it.
    #[doc(alias = "lastHeader")]
    pub fn get(&self, name: &str) -> Option<Header<'a>> {
        self.get_all(name).last()
    }

    /// Every header of this name, in order.
    pub fn get_all<'n>(&self, name: &'n str) -> impl Iterator<Item = Header<'a>> + use<'a, 'n> {
        self.clone().filter(move |header| header.name_bytes() == name.as_bytes())
    }
}

impl<'a> Iterator for Headers<'a> {
    type Item = Header<'a>;

    #[inline]
    fn next(&mut self) -> Option<Header<'a>> {
        self.0.next().map(Header)
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

impl ExactSizeIterator for Headers<'_> {}

impl fmt::Debug for Headers<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.clone()).finish()
    }
}

/// One header of a record.
#[derive(Clone, Copy, PartialEq, Eq)]
#[doc(alias = "RecordHeader")]
pub struct Header<'a>(batch::Header<'a>);

impl<'a> Header<'a> {
    /// Its name. Should a producer have written invalid UTF-8, that part reads as U+FFFD.
    #[doc(alias = "key")]
    pub fn name(self) -> Cow<'a, str> {
        String::from_utf8_lossy(self.0.name)
    }

    /// Its name, exactly as it was written.
    pub fn name_bytes(self) -> &'a [u8] {
        self.0.name
    }

    /// Its value. `None` is null, which differs from empty.
    pub fn value(self) -> Option<&'a [u8]> {
        self.0.value
    }
}

impl fmt::Debug for Header<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Header")
            .field("name", &self.name())
            .field("value_len", &self.value().map(<[u8]>::len))
            .finish()
    }
}
