//! A record on its way to Kafka.

use std::borrow::Cow;
use std::fmt;

use bytes::Bytes;

/// A record to send: a topic, and any of a key, a value, headers, a partition and a timestamp.
///
/// It borrows or owns its bytes, as they were given. Sending copies them once, into a batch.
/// A key or value that is never set is null, which differs from empty: a record with a key and
/// no value is a tombstone.
///
/// ```
/// use tidegate::Record;
///
/// let order = Record::to("orders").key("customer-7").value(b"{}").header("source", "web");
/// let tombstone = Record::to("orders").key("customer-7");
/// assert_eq!(order.get_key(), tombstone.get_key());
/// assert_eq!(tombstone.get_value(), None);
/// ```
#[derive(Clone, PartialEq, Eq)]
#[must_use = "a record does nothing until it is sent"]
#[doc(alias = "ProducerRecord")]
#[doc(alias = "FutureRecord")]
#[doc(alias = "BaseRecord")]
#[doc(alias = "tombstone")]
pub struct Record<'a> {
    topic: Cow<'a, str>,
    key: Field<'a>,
    value: Field<'a>,
    headers: Vec<(Cow<'a, str>, Field<'a>)>,
    // Each number is zero unless it has been set. `Option`s would take the record past 128 bytes, from where each
    // move of it is a call to `memcpy`.
    partition: i32,
    has_partition: bool,
    timestamp: i64,
    has_timestamp: bool,
}

impl<'a> Record<'a> {
    /// Starts a record for `topic`, with a null key and a null value.
    #[inline]
    pub fn to(topic: impl Into<Cow<'a, str>>) -> Self {
        Self {
            topic: topic.into(),
            key: Field::NULL,
            value: Field::NULL,
            headers: Vec::new(),
            partition: 0,
            has_partition: false,
            timestamp: 0,
            has_timestamp: false,
        }
    }

    /// Sets the key, which chooses the partition. `None` makes it null.
    #[inline]
    pub fn key(mut self, key: impl Into<Field<'a>>) -> Self {
        self.key = key.into();
        self
    }

    /// Sets the value. `None` makes it null.
    #[inline]
    #[doc(alias = "payload")]
    pub fn value(mut self, value: impl Into<Field<'a>>) -> Self {
        self.value = value.into();
        self
    }

    /// Adds a header. Headers keep their order, and a name may repeat.
    #[doc(alias = "headers", alias = "OwnedHeaders")]
    pub fn header(mut self, name: impl Into<Cow<'a, str>>, value: impl Into<Field<'a>>) -> Self {
        self.push_header(name.into(), value.into());
        self
    }

    /// Removes every header of this name, as from a record that was [forwarded](crate::Message::to_record).
    pub fn without_header(mut self, name: &str) -> Self {
        self.remove_header(name);
        self
    }

    pub(crate) fn push_header(&mut self, name: Cow<'a, str>, value: Field<'a>) {
        self.headers.push((name, value));
    }

    pub(crate) fn remove_header(&mut self, name: &str) {
        self.headers.retain(|(known, _)| known != name);
    }

    /// Sends the record to this partition, whatever its key.
    #[inline]
    pub fn partition(mut self, partition: i32) -> Self {
        self.partition = partition;
        self.has_partition = true;
        self
    }

    /// Sets the timestamp, in milliseconds since the Unix epoch. The default is the time of sending.
    #[inline]
    pub fn timestamp(mut self, timestamp: i64) -> Self {
        self.timestamp = timestamp;
        self.has_timestamp = true;
        self
    }

    /// Changes the topic and forgets the partition, say to divert a record that failed.
    pub fn redirect(mut self, topic: impl Into<Cow<'a, str>>) -> Self {
        self.topic = topic.into();
        self.partition = 0;
        self.has_partition = false;
        self
    }

    /// Copies whatever the record borrows.
    pub fn into_owned(self) -> Record<'static> {
        let own = |text: Cow<'_, str>| Cow::Owned(text.into_owned());
        let headers = self.headers.into_iter();
        Record {
            topic: own(self.topic),
            key: self.key.into_owned(),
            value: self.value.into_owned(),
            headers: headers.map(|(name, value)| (own(name), value.into_owned())).collect(),
            partition: self.partition,
            has_partition: self.has_partition,
            timestamp: self.timestamp,
            has_timestamp: self.has_timestamp,
        }
    }

    /// The topic.
    #[inline]
    pub fn get_topic(&self) -> &str {
        &self.topic
    }

    /// The key, unless it is null.
    #[inline]
    pub fn get_key(&self) -> Option<&[u8]> {
        self.key.get()
    }

    /// The value, unless it is null.
    #[inline]
    pub fn get_value(&self) -> Option<&[u8]> {
        self.value.get()
    }

    /// The headers, in order.
    #[inline]
    pub fn get_headers(&self) -> impl ExactSizeIterator<Item = (&str, Option<&[u8]>)> + Clone {
        self.headers.iter().map(|(name, value)| (&**name, value.get()))
    }

    /// The partition, if one was set.
    #[inline]
    pub fn get_partition(&self) -> Option<i32> {
        self.has_partition.then_some(self.partition)
    }

    /// The timestamp, if one was set.
    #[inline]
    pub fn get_timestamp(&self) -> Option<i64> {
        self.has_timestamp.then_some(self.timestamp)
    }
}

impl fmt::Debug for Record<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Record")
            .field("topic", &self.topic)
            .field("key", &self.key)
            .field("value", &self.value)
            .field("headers", &self.headers)
            .field("partition", &self.get_partition())
            .field("timestamp", &self.get_timestamp())
            .finish()
    }
}

/// The bytes of a key, a value or a header's value, or null.
///
/// There is seldom a reason to name this type: strings, slices, arrays, vectors and [`Bytes`]
/// convert into it without copying, and so does an `Option` of any of them.
#[derive(Clone)]
#[doc(alias = "ToBytes")]
pub struct Field<'a>(FieldBytes<'a>);

/// With only two variants it is no larger than `Bytes`.
#[derive(Clone)]
enum FieldBytes<'a> {
    /// A vector is not held as `Bytes`, since converting one with spare capacity allocates.
    Plain(Option<Cow<'a, [u8]>>),
    Shared(Bytes),
}

impl Field<'_> {
    /// Null, which Kafka keeps apart from empty.
    pub const NULL: Self = Self(FieldBytes::Plain(None));

    #[inline]
    fn get(&self) -> Option<&[u8]> {
        match &self.0 {
            FieldBytes::Plain(bytes) => bytes.as_deref(),
            FieldBytes::Shared(bytes) => Some(bytes),
        }
    }

    fn into_owned(self) -> Field<'static> {
        match self.0 {
            FieldBytes::Plain(bytes) => bytes.map(Cow::into_owned).into(),
            FieldBytes::Shared(bytes) => bytes.into(),
        }
    }
}

impl<'a, T: AsRef<[u8]> + ?Sized> From<&'a T> for Field<'a> {
    #[inline]
    fn from(bytes: &'a T) -> Self {
        Self(FieldBytes::Plain(Some(Cow::Borrowed(bytes.as_ref()))))
    }
}

impl From<Vec<u8>> for Field<'_> {
    #[inline]
    fn from(bytes: Vec<u8>) -> Self {
        Self(FieldBytes::Plain(Some(Cow::Owned(bytes))))
    }
}

impl From<String> for Field<'_> {
    #[inline]
    fn from(text: String) -> Self {
        text.into_bytes().into()
    }
}

impl<const N: usize> From<[u8; N]> for Field<'_> {
    #[inline]
    fn from(bytes: [u8; N]) -> Self {
        bytes.to_vec().into()
    }
}

impl From<Bytes> for Field<'_> {
    #[inline]
    fn from(bytes: Bytes) -> Self {
        Self(FieldBytes::Shared(bytes))
    }
}

impl<'a, T: Into<Field<'a>>> From<Option<T>> for Field<'a> {
    #[inline]
    fn from(bytes: Option<T>) -> Self {
        bytes.map_or(Self::NULL, Into::into)
    }
}

impl PartialEq for Field<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.get() == other.get()
    }
}

impl Eq for Field<'_> {}

impl fmt::Debug for Field<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.get() {
            Some(bytes) => write!(f, "Some(b\"{}\")", bytes.escape_ascii()),
            None => f.write_str("None"),
        }
    }
}
