use crate::batch::Error;

/// A buffer for unpacked bytes, which never grows past its limit.
pub(in crate::batch) struct Output<'a> {
    buffer: &'a mut Vec<u8>,
    limit: usize,
}

impl<'a> Output<'a> {
    pub(in crate::batch) fn new(buffer: &'a mut Vec<u8>, limit: usize) -> Self {
        buffer.clear();
        Self { buffer, limit }
    }

    pub(super) fn written(&self) -> &[u8] {
        self.buffer
    }

    pub(super) fn append(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.reserve(bytes.len())?.extend_from_slice(bytes);
        Ok(())
    }

    /// Makes room for `additional` bytes that are certain to come.
    pub(in crate::batch) fn reserve(&mut self, additional: usize) -> Result<&mut Vec<u8>, Error> {
        self.check_limit(additional)?;
        Ok(self.reserve_up_to(additional))
    }

    /// Fails if `additional` bytes would pass the limit, or if it has been passed already.
    pub(super) fn check_limit(&self, additional: usize) -> Result<(), Error> {
        if self.buffer.len().saturating_add(additional) > self.limit {
            return Err(Error::TooLarge { limit: self.limit });
        }
        Ok(())
    }

    /// Makes room for as much of `additional` as the limit allows.
    pub(super) fn reserve_up_to(&mut self, additional: usize) -> &mut Vec<u8> {
        let len = self.buffer.len();
        let capacity = self.buffer.capacity();
        if additional > capacity - len {
            let doubled = len.saturating_add(additional.max(len));
            self.buffer.reserve_exact(doubled.min(self.limit).saturating_sub(len));
        }
        self.buffer
    }
}
