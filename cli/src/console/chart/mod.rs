//! The geometry of the charts, in percent of their width and height. The templates draw them as SVG.

mod axes;
mod readings;
mod traffic;

pub(super) use self::readings::panels;
pub(super) use self::traffic::Traffic;
