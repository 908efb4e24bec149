//! Record batches, checked against bytes laid out by hand and against other implementations.

mod allocation;
mod codecs;
mod joining;
mod legacy;
mod oracle;
mod properties;
mod raw;
mod reading;
mod support;
mod writing;
