//! What a receiver or a sender gets. `deliver` and `ack` send it, and `gridpost route` prints it.

mod acknowledgement;
mod body;
mod csv_readings;
mod headers;
mod mapping;
mod sources;
mod templates;

pub use acknowledgement::{Acknowledger, WrittenAck};
pub use body::{Rendered, check_output, render, render_mapped};
pub use csv_readings::reading_cells;
pub use headers::headers;
pub use mapping::{Mapped, function_event};
pub use sources::Sources;
