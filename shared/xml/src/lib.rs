//! Everything that reads or writes XML. The parser, the validator and the signature library stay behind this crate.

pub mod acknowledgement;
mod amounts;
pub mod answers;
mod decode;
mod document;
mod embedded;
mod encode;
mod escape;
mod excerpts;
mod fingerprint;
mod frame;
mod mentions;
mod mime;
mod node;
mod outline;
mod parties;
mod payload;
pub mod quotes;
pub mod rules;
mod schema;
mod series;
pub mod signature;
pub mod soap;
mod subjects;
mod surroundings;
mod tree;
mod writer;
mod xpath;

pub use decode::decode;
pub use document::{Document, Unwrapped};
pub use encode::{charset_of, encode_text, encode_xml};
pub use escape::escape;
pub use excerpts::Excerpts;
pub use gridpost_domain::ElementName;
pub use mentions::{Hints, Mention, Mentions, point_numbers};
pub use node::{Node, Selection};
pub use parties::{Parties, Party};
pub use payload::Payload;
pub use schema::{Schema, SchemaError, Vocabulary};
pub use series::{
    A03, ENERGY_QUANTITY, Measured, Reading, SeriesFormat, SeriesLabels, SeriesOptions, SeriesShape, check_series,
    check_values, instant, read_series, read_series_as,
};
pub use subjects::{Subject, SubjectPaths, Subjects, Timing};
pub use surroundings::{LeftOut, Reach};
pub use tree::Tree;
pub use xpath::{Doubt, Review, XPathError, XPaths, XmlNamespaces};
