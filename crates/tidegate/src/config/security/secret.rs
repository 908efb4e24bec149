use std::fmt;

use zeroize::{Zeroize, Zeroizing};

/// A value that `Debug` does not show, and that is wiped when dropped.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Secret<T: Zeroize = String>(Zeroizing<T>);

impl<T: Zeroize> Secret<T> {
    pub(crate) fn new(value: impl Into<T>) -> Self {
        Self(Zeroizing::new(value.into()))
    }

    pub(crate) fn expose(&self) -> &T {
        &self.0
    }
}

impl<T: Zeroize> fmt::Debug for Secret<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}
