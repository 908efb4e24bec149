//! A record on its way to Kafka.

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;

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
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use = "a record does nothing until it is sent"]
#[doc(alias = "ProducerRecord")]
#[doc(alias = "FutureRecord")]
#[doc(alias = "BaseRecord")]
#[doc(alias = "tombstone")]
pub struct Record<'a> {
    topic: Cow<'a, str>,
    key: Option<FieldBytes<'a>>,
    value: Option<FieldBytes<'a>>,
    headers: Vec<(Cow<'a, str>, Option<FieldBytes<'a>>)>,
    partition: Option<i32>,
    timestamp: Option<i64>,
}

impl<'a> Record<'a> {
    /// Starts a record for `topic`, with a null key and a null value.
    #[inline]
    pub fn to(topic: impl Into<Cow<'a, str>>) -> Self {
        Self {
            topic: topic.into(),
            key: None,
            value: None,
            headers: Vec::new(),
            partition: None,
            timestamp: None,
        }
    }

    /// Sets the key, which chooses the partition. `None` makes it null.
    #[inline]
    pub fn key(mut self, key: impl Into<Field<'a>>) -> Self {
        self.key = key.into().0;
        self
    }

    /// Sets the value. `None` makes it null.
    #[inline]
    #[doc(alias = "payload")]
    pub fn value(mut self, value: impl Into<Field<'a>>) -> Self {
        self.value = value.into().0;
        self
    }

    /// Adds a header. Headers keep their order, and a name may repeat.
    #[doc(alias = "headers", alias = "OwnedHeaders")]
    pub fn header(mut self, name: impl Into<Cow<'a, str>>, value: impl Into<Field<'a>>) -> Self {
        self.headers.push((name.into(), value.into().0));
        self
    }

    /// Sends the record to this partition, whatever its key.
    #[inline]
    pub fn partition(mut self, partition: i32) -> Self {
        self.partition = Some(partition);
        self
    }

    /// Sets the timestamp, in milliseconds since the Unix epoch. The default is the time of sending.
    #[inline]
    pub fn timestamp(mut self, timestamp: i64) -> Self {
        self.timestamp = Some(timestamp);
        self
    }

    /// Changes the topic and forgets the partition, say to divert a record that failed.
    pub fn redirect(mut self, topic: impl Into<Cow<'a, str>>) -> Self {
        self.topic = topic.into();
        self.partition = None;
        self
    }

    /// Copies whatever the record borrows.
    pub fn into_owned(self) -> Record<'static> {
        let own = |text: Cow<'_, str>| Cow::Owned(text.into_owned());
        let headers = self.headers.into_iter();
        Record {
            topic: own(self.topic),
            key: self.key.map(FieldBytes::into_owned),
            value: self.value.map(FieldBytes::into_owned),
            headers: headers
                .map(|(name, value)| (own(name), value.map(FieldBytes::into_owned)))
                .collect(),
            partition: self.partition,
            timestamp: self.timestamp,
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
        self.key.as_deref()
    }

    /// The value, unless it is null.
    #[inline]
    pub fn get_value(&self) -> Option<&[u8]> {
        self.value.as_deref()
    }

    /// The headers, in order.
    #[inline]
    pub fn get_headers(&self) -> impl ExactSizeIterator<Item = (&str, Option<&[u8]>)> + Clone {
        self.headers.iter().map(|(name, value)| (&**name, value.as_deref()))
    }

    /// The partition, if one was set.
    #[inline]
    pub fn get_partition(&self) -> Option<i32> {
        self.partition
    }

    /// The timestamp, if one was set.
    #[inline]
    pub fn get_timestamp(&self) -> Option<i64> {
        self.timestamp
    }
}

/// The bytes of a key, a value or a header's value, or null.
///
/// There is seldom a reason to name this type: strings, slices, arrays, vectors and [`Bytes`]
/// convert into it without copying, and so does an `Option` of any of them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[doc(alias = "ToBytes")]
pub struct Field<'a>(Option<FieldBytes<'a>>);

impl Field<'_> {
    /// Null, which Kafka keeps apart from empty.
    pub const NULL: Self = Self(None);
}

impl<'a, T: AsRef<[u8]> + ?Sized> From<&'a T> for Field<'a> {
    #[inline]
    fn from(bytes: &'a T) -> Self {
        Self(Some(FieldBytes::Borrowed(bytes.as_ref())))
    }
}

impl From<Vec<u8>> for Field<'_> {
    #[inline]
    fn from(bytes: Vec<u8>) -> Self {
        Self(Some(FieldBytes::Owned(bytes)))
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
        Self(Some(FieldBytes::Shared(bytes)))
    }
}

impl<'a, T: Into<Field<'a>>> From<Option<T>> for Field<'a> {
    #[inline]
    fn from(bytes: Option<T>) -> Self {
        bytes.map_or(Self::NULL, Into::into)
    }
}

#[derive(Clone)]
enum FieldBytes<'a> {
    Borrowed(&'a [u8]),
    /// Not held as `Bytes`, since converting a vector with spare capacity allocates.
    Owned(Vec<u8>),
    Shared(Bytes),
}

impl FieldBytes<'_> {
    fn into_owned(self) -> FieldBytes<'static> {
        match self {
            Self::Borrowed(bytes) => FieldBytes::Owned(bytes.to_vec()),
            Self::Owned(bytes) => FieldBytes::Owned(bytes),
            Self::Shared(bytes) => FieldBytes::Shared(bytes),
        }
    }
}

impl Deref for FieldBytes<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Borrowed(bytes) => bytes,
            Self::Owned(bytes) => bytes,
            Self::Shared(bytes) => bytes,
        }
    }
}

impl PartialEq for FieldBytes<'_> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for FieldBytes<'_> {}

impl fmt::Debug for FieldBytes<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "b\"{}\"", self.escape_ascii())
    }
}
