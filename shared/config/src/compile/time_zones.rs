//! The service and its message types each have a `time_zone`. One that is left out follows the other.

use super::config_sets::DeclaredSet;
use super::context::Declared;
use crate::{DEFAULT_TIME_ZONE, have_same_clocks};

/// Gives each type its zone, and returns the service's. `None` is the default, also where the types disagree.
pub(super) fn inherit(of_service: Option<String>, config_sets: &mut Declared<String, DeclaredSet>) -> Option<String> {
    let zone = of_service.or_else(|| common_to_types(config_sets))?;
    for set in config_sets.values_mut().flatten() {
        for name in &set.types_without_time_zone {
            if let Some(Some(settings)) = set.message_types.get_mut(name) {
                settings.time_zone.clone_from(&zone);
            }
        }
    }
    Some(zone)
}

/// Only types with a `datasource` have a say, since the service's zone is for the datasources' dates.
fn common_to_types(config_sets: &Declared<String, DeclaredSet>) -> Option<String> {
    let mut zones = Vec::new();
    for set in config_sets.values().flatten() {
        for (name, settings) in &set.message_types {
            let Some(settings) = settings else { continue };
            let has_points = settings.versions.iter().any(|version| version.datasource.is_some());
            if has_points && !set.types_without_time_zone.contains(name) || settings.has_dated_points() {
                zones.push(&settings.time_zone);
            }
        }
    }
    let (first, others) = zones.split_first()?;
    let is_common = others.iter().all(|zone| have_same_clocks(zone, first));
    (is_common && !have_same_clocks(first, DEFAULT_TIME_ZONE)).then(|| (*first).clone())
}
