//! What a receiver or a sender gets. `deliver` and `ack` send it, and `gridpost route` prints it.

mod acknowledgement;
mod body;
mod collected;
mod csv_readings;
mod headers;
mod mapping;
mod parquet_readings;
mod sources;
mod table;
mod templates;

pub use acknowledgement::{Acknowledger, WrittenAck};
pub use body::{Rendered, check_output, render, render_mapped};
pub use collected::{objection_to_collecting, render_collected};
pub use csv_readings::{reading_cells, series_fields_of};
pub use headers::{header_text, headers};
pub use mapping::{Mapped, function_event};
pub use sources::Sources;
pub use table::Table;
pub use templates::RequestValues;
