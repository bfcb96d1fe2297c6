//! From files to events. One thread at a time cuts the input into chunks of whole records, and
//! all threads turn chunks into keys.

mod access_log;
mod best;
mod chunk;
mod csv;
mod date;
mod extract;
mod follow;
mod json;
mod keys;
mod layout;
mod number;
mod open;
mod parallel;
mod plain;
mod positions;
mod reader;
mod record;
mod spec;
mod words;

pub use best::{Best, score_fields};
pub use chunk::Chunk;
pub use date::DateOrder;
pub use extract::Extractor;
pub use follow::Follower;
pub use number::{Decimal, parse_weight};
pub use open::InputFile;
pub use parallel::{Worker, read_in_parallel};
pub use reader::{Piece, Reader};
pub use record::Tally;
pub use spec::{Format, NGRAM_LABEL, Spec, Stamp, parse_encoding};
pub use words::StopWords;
