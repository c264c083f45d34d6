//! Notes that have an `identity`.

use gridpost_config::{Config, IdentityPaths};
use gridpost_domain::Qos;

use crate::fixture::add_note_type;
use crate::twin::World;

pub(crate) const VERSIONED: &str = "Versioned";

/// A note's `queue` is its key, and its `value` its version.
fn identity() -> Option<IdentityPaths> {
    Some(IdentityPaths { key: vec!["/*/queue".to_owned()], version: Some("/*/value".to_owned()) })
}

pub async fn know_notes_by_queue(world: &World) {
    let change = |config: &mut Config| {
        let types = config.config_sets.values_mut().flat_map(|set| set.message_types.values_mut());
        for version in types.flat_map(|settings| &mut settings.versions) {
            version.identity = identity();
        }
    };
    world.configure(change).await;
}

pub(crate) fn add_versioned_type(config: &mut Config, qos: Qos) {
    let settings = add_note_type(config, VERSIONED);
    settings.qos = qos;
    settings.versions[0].identity = identity();
    config.schedules[0].message_types.push(VERSIONED.parse().unwrap());
}

/// The story then finds no place for a serial number, which would make each copy different.
pub fn unnumbered(document: String) -> String {
    document.replace("</Source>", "</Source >")
}
