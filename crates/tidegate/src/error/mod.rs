//! The one error type.

mod code;
mod kind;

use std::error::Error as StdError;
use std::fmt;
use std::sync::Arc;

pub use code::ErrorCode;
pub use kind::ErrorKind;

use crate::topic::{BrokerId, TopicPartition};

/// A `Result` whose error is Tidegate's unless it names another.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An error of any type, such as a handler's.
pub(crate) type BoxError = Box<dyn StdError + Send + Sync>;

/// Why an operation failed. The client retries whatever can be retried, so an error means that retrying has ended.
///
/// `Display` gives everything on one line, [last cause](Self::last_cause) included. For that reason
/// [`source`](StdError::source) is `None`: a reporter that walks the chain would print the cause twice.
#[derive(Clone)]
#[doc(alias = "KafkaError", alias = "KafkaException")]
pub struct Error(Arc<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    code: Option<ErrorCode>,
    broker_text: Option<String>,
    broker: Option<BrokerId>,
    partition: Option<TopicPartition>,
    offset: Option<i64>,
    admitted: Option<usize>,
    cause: Option<Arc<dyn StdError + Send + Sync>>,
    retriable: bool,
    unsent: bool,
}

impl Error {
    /// The class of failure, for deciding what to do about it.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The code that a broker answered with, if one did.
    pub fn code(&self) -> Option<ErrorCode> {
        self.find_detail(|details| details.code)
    }

    /// The broker's own explanation, if it gave one.
    #[doc(alias = "error_message")]
    pub fn broker_text(&self) -> Option<&str> {
        self.find_detail(|details| details.broker_text.as_deref())
    }

    /// The id of the broker concerned.
    pub fn broker(&self) -> Option<i32> {
        self.find_detail(|details| details.broker)
    }

    /// The partition concerned.
    pub fn partition(&self) -> Option<&TopicPartition> {
        self.find_detail(|details| details.partition.as_ref())
    }

    /// The offset concerned, within [`partition`](Self::partition).
    pub fn offset(&self) -> Option<i64> {
        self.find_detail(|details| details.offset)
    }

    /// For an error from `send_all`, how many records were admitted before it. Those are still sent.
    pub fn admitted(&self) -> Option<usize> {
        self.0.admitted
    }

    /// The underlying cause: the last attempt's error, an I/O error, or the error that your own handler returned.
    #[doc(alias = "getCause")]
    pub fn last_cause(&self) -> Option<&(dyn StdError + Send + Sync + 'static)> {
        self.0.cause.as_deref()
    }

    /// Looks for a detail here, and then down the chain of causes.
    fn find_detail<'a, T>(&'a self, detail: impl Fn(&'a Details) -> Option<T>) -> Option<T> {
        let mut chain =
            std::iter::successors(Some(self), |error| error.last_cause()?.downcast_ref());
        chain.find_map(|error| detail(&error.0))
    }
}

impl Error {
    /// Network errors and timeouts start out retriable, and every other kind final.
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Arc::new(Details {
            kind,
            message: message.into(),
            code: None,
            broker_text: None,
            broker: None,
            partition: None,
            offset: None,
            admitted: None,
            cause: None,
            retriable: matches!(kind, ErrorKind::Dns | ErrorKind::Network | ErrorKind::Timeout),
            unsent: false,
        }))
    }

    /// A broker's refusal. `what` says what failed, as in "cannot create topic `orders`".
    pub(crate) fn refused(what: impl Into<String>, code: ErrorCode, text: Option<&str>) -> Self {
        Self::new(code.kind(), what).update(|details| {
            details.code = Some(code);
            details.broker_text = text.filter(|text| !text.is_empty()).map(str::to_owned);
            details.retriable = code.is_retriable();
        })
    }

    /// `Ok` for a reply's code of zero, and otherwise the refusal that it stands for.
    pub(crate) fn check(code: i16, text: Option<&str>, what: impl fmt::Display) -> Result<()> {
        match ErrorCode::new(code) {
            ErrorCode::NONE => Ok(()),
            code => Err(Self::refused(what.to_string(), code, text)),
        }
    }

    pub(crate) fn config(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Config, message)
    }

    pub(crate) fn closed() -> Self {
        Self::new(ErrorKind::Closed, "the client is closed")
    }

    /// Says what was being done, and keeps this error's kind, and whether it is retriable and unsent.
    pub(crate) fn context(self, what: impl Into<String>) -> Self {
        let Details { kind, retriable, unsent, .. } = *self.0;
        Self::new(kind, what)
            .retriable(retriable)
            .update(|details| details.unsent = unsent)
            .caused_by(self)
    }

    pub(crate) fn caused_by(self, cause: impl Into<BoxError>) -> Self {
        self.update(|details| details.cause = Some(cause.into().into()))
    }

    pub(crate) fn caused_by_any(self, cause: Option<Self>) -> Self {
        match cause {
            Some(cause) => self.caused_by(cause),
            None => self,
        }
    }

    pub(crate) fn at_broker(self, broker: impl Into<Option<BrokerId>>) -> Self {
        self.update(|details| details.broker = broker.into())
    }

    pub(crate) fn at_partition(self, partition: TopicPartition) -> Self {
        self.update(|details| details.partition = Some(partition))
    }

    pub(crate) fn at_offset(self, offset: i64) -> Self {
        self.update(|details| details.offset = Some(offset))
    }

    pub(crate) fn after_admitting(self, records: usize) -> Self {
        self.update(|details| details.admitted = Some(records))
    }

    pub(crate) fn retriable(self, retriable: bool) -> Self {
        self.update(|details| details.retriable = retriable)
    }

    /// Records that the request certainly did not reach the broker whole.
    pub(crate) fn unsent(self) -> Self {
        self.update(|details| details.unsent = true)
    }

    pub(crate) fn is_retriable(&self) -> bool {
        self.0.retriable
    }

    /// Whether to ask a coordinator again. One that is shutting down or loading can answer with an
    /// unknown error.
    pub(crate) fn is_passing(&self) -> bool {
        self.is_retriable() || self.code() == Some(ErrorCode::UNKNOWN_SERVER_ERROR)
    }

    pub(crate) fn is_unsent(&self) -> bool {
        self.0.unsent
    }

    fn update(mut self, change: impl FnOnce(&mut Details)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details { message, code, broker_text, cause, .. } = &*self.0;
        f.write_str(message)?;
        if let Some(code) = code {
            write!(f, ": {code}")?;
        }
        if let Some(text) = broker_text.as_deref().or_else(|| (*code)?.hint()) {
            write!(f, " ({text})")?;
        }
        match cause {
            Some(cause) => write!(f, ": {cause}"),
            None => Ok(()),
        }
    }
}

/// Reads as a sentence, because this is what `main` and `unwrap` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl StdError for Error {}
