//! XML and SOAP, with no knowledge of the market: parsing, MIME, archives, validation, XPath, signatures and writing.
//! The validator and the signature library stay behind this crate.

mod archive;
mod decode;
mod document;
mod embedded;
mod encode;
mod escape;
mod fingerprint;
mod indent;
mod mime;
mod node;
pub mod outline;
mod packing;
mod payload;
mod rewrite;
mod schema;
pub mod signature;
pub mod soap;
mod tree;
pub mod writer;
mod xpath;

pub use archive::Archive;
pub use decode::{charset_of, decode};
pub use document::{Document, Unwrapped};
pub use embedded::Embedded;
pub use encode::{encode_text, encode_xml};
pub use escape::escape;
pub use indent::indented;
pub use node::{Node, NodeSelection};
pub use payload::Payload;
pub use rewrite::rewrite_texts;
pub use schema::{Schema, SchemaError, Vocabulary};
pub use tree::{Element, Tree};
pub use xpath::{Doubt, Position, XPathError, XPathReview, XPaths, XmlNamespaces};
